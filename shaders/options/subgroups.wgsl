// For an adapter with subgroups, within which a team meets with no barrier.

// The smallest that the adapter may choose. Each shader's own size is a multiple of it.
override SUBGROUP: u32;

struct Seat {
    @builtin(subgroup_id) subgroup: u32,
    @builtin(subgroup_size) size: u32,
    @builtin(subgroup_invocation_id) lane: u32,
}

// WGSL does not promise that `local_invocation_index` follows the subgroups, so this replaces it.
fn thread_at(seat: Seat) -> u32 {
    return seat.subgroup * seat.size + seat.lane;
}

// The value of the thread whose number differs by the bit `gap`, which is below SUBGROUP.
fn from_across(value: f32, gap: u32) -> f32 {
    return subgroupShuffleXor(value, gap);
}
