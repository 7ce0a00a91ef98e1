//! Serves both systems from worker threads. They share the models, and take no lock during a turn.
//!
//! `cargo run --example serve`

use std::sync::mpsc::{Receiver, channel};
use std::thread;

use kgdial::Result;
use kgdial::compute::Device;
use kgdial::graph::Graph;
use kgdial::ikg::{Catalog, Ikg, Ranker, Settings, State, Transition, Turn};
use kgdial::walker::{Options, Query, Session, Training, Walker};

const WORKERS: usize = 2;
const OPTIONS: Options = Options { top: 1, attention: false };

/// A request carries its own history or state, so any worker can take it.
enum Request {
    Ask(Query),
    Track(State, Turn),
}

fn main() -> Result<()> {
    // With one thread, a turn runs wholly on the thread that asks.
    let device = Device::cpu(1)?;
    let walker = small_walker(&device)?;
    let catalog = Catalog::parse(include_str!("data/restaurants.csv"))?;
    let ikg = Ikg::new(catalog, &Settings::default(), &device)?;

    let follow_up = Query {
        history: vec!["I watched Rashomon last night.".into()],
        ..Query::new("What year was it released?")
    };
    let requests = [
        Request::Ask(Query::new("Who directed Jaws?")),
        Request::Ask(follow_up),
        Request::Ask(Query { entities: vec!["Vertgo".into()], ..Query::new("Who is in it?") }),
        Request::Track(State::default(), Turn::inform([("cuisine", "thai"), ("price", "cheap")])),
    ];

    thread::scope(|scope| {
        let mut queues = Vec::new();
        for _ in 0..WORKERS {
            // Each thread keeps its own handles, which hold compiled programs and scratch memory.
            let (mut session, mut ranker) = (walker.session(), ikg.ranker());
            session.warm_up(OPTIONS)?;
            ranker.warm_up(OPTIONS.top)?;
            let (queue, requests) = channel();
            scope.spawn(|| work(session, ranker, ikg.catalog(), requests));
            queues.push(queue);
        }
        for (request, queue) in requests.into_iter().zip(queues.iter().cycle()) {
            queue.send(request).expect("a worker runs until its queue closes");
        }
        Ok(())
    })
}

fn work(
    mut session: Session<'_>,
    mut ranker: Ranker<'_>,
    catalog: &Catalog,
    requests: Receiver<Request>,
) {
    let mut answer = |request| -> Result<Vec<String>> {
        Ok(match request {
            Request::Ask(query) => {
                session.ask(&query, OPTIONS)?.answers.into_iter().map(|it| it.entity).collect()
            }
            Request::Track(mut state, turn) => {
                state.advance(catalog, &turn, Transition::Replace)?;
                ranker.rank(&state, OPTIONS.top)?.entities.into_iter().map(|it| it.name).collect()
            }
        })
    };
    for request in requests {
        match answer(request) {
            Ok(entities) => println!("{}", entities.join(", ")),
            // A bad request spoils nothing.
            Err(error) => println!("refused: {error}"),
        }
    }
}

/// A service would call `Walker::open` on a trained model.
fn small_walker(device: &Device) -> Result<Walker> {
    let (graph, _) = Graph::parse(include_str!("data/films.tsv"))?;
    let mut training = Training::new(&graph);
    (training.settings.entity_size, training.settings.hidden_size) = (16, 16);
    training.recipe.epochs = Some(3);
    training.run(device, &mut |_| {})
}
