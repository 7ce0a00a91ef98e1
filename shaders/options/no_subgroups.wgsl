// Takes the place of `subgroups.wgsl`: each thread is a subgroup of its own.

const SUBGROUP = 1u;

struct Seat {
    @builtin(local_invocation_index) thread: u32,
}

fn thread_at(seat: Seat) -> u32 {
    return seat.thread;
}

// No gap is below 1, so this is never reached.
fn from_across(value: f32, gap: u32) -> f32 {
    return value;
}
