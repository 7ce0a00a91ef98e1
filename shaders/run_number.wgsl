// The last dispatch of every run. It copies the run's number to the count that the host checks.

struct Parameters {
    run_number: u32,
    finished_run_number: u32,
}

@compute @workgroup_size(1)
fn return_number() {
    counts[p.finished_run_number] = counts[p.run_number];
}
