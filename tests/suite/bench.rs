//! `kgdial bench`. These tests look at what is counted, never at how long it took.

use kgdial::bench::{Job, Sources, Workload};

use crate::support::{Scratch, assert_fails};

#[test]
fn every_job_runs_on_written_data_and_counts_its_work() {
    let scratch = Scratch::new();
    let write = [
        "bench",
        "data",
        "--out",
        "data",
        "--scale",
        "0.001",
        "--hidden-size",
        "8",
        "--device",
        "cpu",
    ];
    assert_eq!(scratch.kgdial(&write).code, Some(0));
    scratch.kgdial(&write).assert_error("is not empty");

    let run = "bench --data data --scale 0.001 --hidden-size 8 --seconds 0 --ops --no-ceilings --json --device cpu";
    let report = scratch.kgdial(&run.split(' ').collect::<Vec<_>>()).json();
    let jobs = report["jobs"].as_array().unwrap();
    let names: Vec<Job> =
        jobs.iter().map(|it| it["job"].as_str().unwrap().parse().unwrap()).collect();
    assert_eq!(names, Job::all());
    assert!(jobs.iter().all(|job| job["laps"] == 1));
    let model = Some(scratch.path("data/paper.safetensors"));
    let served = Workload::new(Sources { model, ..Sources::default() }).unwrap().jobs().unwrap();
    let left_out = names.iter().filter(|job| !served.contains(job)).map(Job::to_string);
    assert_eq!(left_out.collect::<Vec<_>>(), ["turn-default", "eval-default"]);
    // A query has 20 negatives of 128 values, with a multiplication and an addition for each.
    let ops = jobs[2]["ops"].as_array().unwrap();
    assert_eq!(ops.iter().find(|op| op["name"] == "HingeRank").unwrap()["flops"], 5120.0);
}

#[test]
fn jobs_take_batch_sizes_and_refuse_others() {
    for name in ["lstm-7", "train-paper-1024", "ikg-1024", "mean-field", "turn-default"] {
        assert_eq!(name.parse::<Job>().unwrap().to_string(), name);
    }
    assert_eq!("lstm-64".parse::<Job>().unwrap().to_string(), "lstm");
    for name in ["", "ikg", "ikg-0", "transe-5", "train-paper-99999"] {
        assert_fails(name.parse::<Job>(), "unknown job");
    }
    assert_fails(Workload::new(Sources { scale: 0.0, ..Sources::default() }), "scale");
}

#[test]
fn generated_data_has_its_share_of_the_papers_sizes() {
    let workload = Workload::new(Sources { scale: 0.02, ..Sources::default() }).unwrap();
    let graph = workload.graph().unwrap();
    let sizes = (graph.entities().len(), graph.relations().len(), graph.edge_count());
    assert_eq!(sizes, (2016, 28, 23_814));
}
