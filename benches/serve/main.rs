//! What `kgdial serve` costs beside the same work in process, with the load generator on the same cores.
//!
//! ```sh
//! kgdial bench data --out data
//! cargo bench --bench serve -- --data data
//! ```

mod client;

use std::error::Error;
use std::path::PathBuf;
use std::thread;
use std::time::{Duration, Instant};

use clap::{Parser, ValueEnum};
use kgdial::bench::{Sources, Workload};
use kgdial::compute::Device;
use kgdial::ikg::{self, Ikg};
use kgdial::server::Config;
use kgdial::walker::{Options, Walker};
use serde_json::{Value, json};

use client::Serving;

type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

const TOP: usize = 5;
/// The two sides take turns at latency, so that a change in the machine's speed touches both.
const ROUNDS: usize = 20;
const ROUND_REQUESTS: usize = 200;

#[derive(Parser)]
struct Arguments {
    /// A folder from `kgdial bench data`
    #[arg(long)]
    data: PathBuf,
    #[arg(long, default_value = "default")]
    model: Model,
    /// How long the load lasts
    #[arg(long, default_value_t = 60.0)]
    seconds: f64,
    /// The connections of the load, each with one request under way
    #[arg(long, default_value_t = 64)]
    connections: usize,
    /// Cargo passes this.
    #[arg(long, hide = true)]
    bench: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Model {
    Default,
    Paper,
    Ikg,
}

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    let (data, device) = (&arguments.data, Device::cpu(1)?);
    let workload = Workload::new(Sources { folder: Some(data.clone()), ..Sources::default() })?;
    let file = data.join(match arguments.model {
        Model::Default => "default.safetensors",
        Model::Paper => "paper.safetensors",
        Model::Ikg => "catalog.tsv",
    });
    let report = if let Model::Ikg = arguments.model {
        let ikg = Ikg::new(workload.catalog()?, &ikg::Settings::default(), &device)?;
        let states = workload.states(ikg.catalog())?;
        let bodies = states.iter().map(|state| json!({"state": state, "top": TOP}));
        let serving = Serving::start("--ikg", &file, "/v1/ikg/track", bodies)?;
        compare(&arguments, &serving, &states, || {
            let mut ranker = ikg.ranker();
            move |states: &[_]| ranker.rank_batch(states, TOP).map(drop)
        })
    } else {
        let (walker, queries) = (Walker::open(&file, &device)?, workload.queries()?);
        let bodies =
            queries.iter().map(|it| json!({"text": it.text, "history": it.history, "top": TOP}));
        let serving = Serving::start("--walker", &file, "/v1/walker/ask", bodies)?;
        compare(&arguments, &serving, &queries, || {
            let (mut session, options) = (walker.session(), Options { top: TOP, attention: false });
            move |queries: &[_]| session.ask_all(queries, options).map(drop)
        })
    }?;
    println!("{report:#}");
    Ok(())
}

/// `handle` makes one thread's function for answering some of the inputs in process.
fn compare<T: Sync, Answer: FnMut(&[T]) -> kgdial::Result<()>>(
    arguments: &Arguments,
    serving: &Serving,
    inputs: &[T],
    handle: impl Fn() -> Answer + Sync,
) -> Result<Value> {
    let (mut answer, mut direct, mut served) = (handle(), Vec::new(), Vec::new());
    for round in 0..ROUNDS {
        let numbers = round * ROUND_REQUESTS..(round + 1) * ROUND_REQUESTS;
        for number in numbers.clone() {
            let start = Instant::now();
            answer(&inputs[number % inputs.len()..][..1])?;
            direct.push(start.elapsed());
        }
        served.extend(serving.one_by_one(numbers)?);
    }
    // Inputs differ widely in cost, so the difference for each is steadier than that of the medians.
    let [direct, served] = [direct, served]
        .map(|times| Vec::from_iter(times.iter().map(|time| time.as_micros() as i64)));
    let added = served.iter().zip(&direct).map(|(served, direct)| served - direct).collect();
    let [direct, served, added] = [direct, served, added].map(percentiles);

    // In process runs before and after the load, for the same reason.
    let time = Duration::try_from_secs_f64(arguments.seconds)?;
    let before = throughput(inputs, &handle, time / 12)?;
    let load = serving.load(arguments.connections, time)?;
    let in_process = before.midpoint(throughput(inputs, &handle, time / 12)?);
    let over_http = load.answered as f64 / time.as_secs_f64();
    Ok(json!({
        "p50_p99_micros": {"in_process": direct, "http": served},
        "added_micros": {"to_p50": served[0] - direct[0], "median_by_input": added[0]},
        "per_second": {"in_process": in_process.round(), "http": over_http.round(), "ratio": over_http / in_process},
        "errors": load.errors,
        "server_mib_every_sixth_of_the_load": load.resident_mib,
    }))
}

fn percentiles(mut times: Vec<i64>) -> [i64; 2] {
    times.sort_unstable();
    [50, 99].map(|percent| times[times.len() * percent / 100])
}

/// Inputs a second, in full batches on every core.
fn throughput<T: Sync, Answer: FnMut(&[T]) -> kgdial::Result<()>>(
    inputs: &[T],
    handle: &(impl Fn() -> Answer + Sync),
    time: Duration,
) -> Result<f64> {
    let Config { workers, batch, .. } = Config::default();
    let work = |part: &[T]| -> Result<f64> {
        let (mut answer, mut count) = (handle(), 0);
        part.chunks(batch).take(20).try_for_each(&mut answer)?;
        let start = Instant::now();
        for batch in part.chunks(batch).cycle().take_while(|_| start.elapsed() < time) {
            answer(batch)?;
            count += batch.len();
        }
        Ok(count as f64 / start.elapsed().as_secs_f64())
    };
    thread::scope(|scope| {
        let parts = inputs.chunks(inputs.len().div_ceil(workers));
        let threads: Vec<_> = parts.map(|part| scope.spawn(|| work(part))).collect();
        threads.into_iter().map(|thread| thread.join().expect("no panic")).sum()
    })
}
