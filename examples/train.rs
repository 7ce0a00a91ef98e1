//! Trains a Walker, measures it on dialogs that it has not seen, and saves it.
//!
//! `cargo run --example train -- films.safetensors`

use kgdial::compute::{Device, DeviceChoice};
use kgdial::graph::Graph;
use kgdial::walker::{Options, Progress, Query, Training};
use kgdial::{Result, corpus};

fn main() -> Result<()> {
    let (graph, _) = Graph::parse(include_str!("data/films.tsv"))?;
    let dialogs = corpus::parse_jsonl(include_str!("data/dialogs.jsonl"))?;
    let (test, train) = dialogs.split_at(3);

    let mut training = Training::new(&graph);
    training.dialogs = train;
    // The defaults suit a real corpus, and this one is tiny.
    let Training { settings, recipe, .. } = &mut training;
    (settings.entity_size, settings.hidden_size, settings.word_size) = (16, 16, Some(16));
    (recipe.epochs, recipe.questions, recipe.rate) = (Some(10), Some(100), 0.01);

    let device = Device::open(DeviceChoice::Auto, 0)?;
    let walker = training.run(&device, &mut |progress| {
        if let Progress::Epoch { epoch, loss, .. } = progress {
            eprintln!("epoch {epoch}: loss {loss:.3}");
        }
    })?;

    let evaluation = walker.evaluate(test)?;
    let recall = evaluation.given_start.target_recall[&1];
    println!("recall@1 on {} unseen turns: {recall:.2}", evaluation.turns);
    let reply = walker.session().ask(&Query::new("Who directed Vertigo?"), Options::default())?;
    println!("Who directed Vertigo? {}", reply.answers[0].entity);

    std::env::args_os().nth(1).map_or(Ok(()), |path| walker.save(path))
}
