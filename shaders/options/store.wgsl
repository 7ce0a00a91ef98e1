// For a shader that calls it, which must have `out` and `p.accumulate`.

fn store(at: u32, value: f32) {
    if p.accumulate != 0u {
        out[at] += value;
    } else {
        out[at] = value;
    }
}
