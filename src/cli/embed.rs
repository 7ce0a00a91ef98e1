//! `kgdial embed`: TransE vectors for a graph.

use std::path::PathBuf;
use std::time::Instant;

use clap::{Args, Subcommand};
use kgdial::embed::{Metrics, Model, Settings};
use kgdial::graph::{Graph, ReadOptions};
use kgdial::{Result, store};
use serde_json::json;

use super::{Common, graph, output};

#[derive(Subcommand)]
pub enum Command {
    /// Train TransE vectors on a graph, and write them as a model file
    #[command(after_help = "\
Example:
  kgdial embed train --graph train.tsv --valid valid.tsv --out vectors.safetensors")]
    Train(Train),
    /// Measure link prediction on held-out triples: filtered MRR and Hits@k
    #[command(after_help = "\
Example:
  kgdial embed eval vectors.safetensors --test test.tsv --filter valid.tsv")]
    Eval {
        /// A model from `embed train`
        model: PathBuf,
        /// The triples to predict
        #[arg(long, value_name = "FILE")]
        test: PathBuf,
        /// More true triples to leave out of the rankings, such as the validation set
        #[arg(long, value_name = "FILE")]
        filter: Vec<PathBuf>,
        #[command(flatten)]
        reading: ReadOptions,
    },
    /// Write each entity's and relation's name and vector as JSON Lines
    #[command(after_help = "\
Example:
  kgdial embed export vectors.safetensors --out vectors.jsonl")]
    Export {
        /// A model from `embed train`
        model: PathBuf,
        /// The file to write
        #[arg(long, value_name = "FILE")]
        out: PathBuf,
    },
}

#[derive(Args)]
pub struct Train {
    /// Triples or RDF, compressed or not
    #[arg(long, value_name = "FILE")]
    graph: PathBuf,
    /// Held-out triples to measure the trained model on
    #[arg(long, value_name = "FILE")]
    valid: Option<PathBuf>,
    /// The model file to write
    #[arg(long, value_name = "MODEL")]
    out: PathBuf,
    /// The length of every vector
    #[arg(long, value_name = "N", default_value_t = Settings::default().dimensions)]
    dimensions: usize,
    /// Passes over the graph
    #[arg(long, value_name = "N", default_value_t = Settings::default().epochs)]
    epochs: usize,
    /// Edges in a step
    #[arg(long, value_name = "N", default_value_t = Settings::default().batch_size)]
    batch_size: usize,
    /// Random entities that the edges of a step are set against
    #[arg(long, value_name = "N", default_value_t = Settings::default().negatives)]
    negatives: usize,
    /// Adagrad's learning rate
    #[arg(long, value_name = "X", default_value_t = Settings::default().rate)]
    rate: f32,
    /// The factor between a score and its logit
    #[arg(long, value_name = "X", default_value_t = Settings::default().sharpness)]
    sharpness: f32,
    /// Lower the rate to zero by the end of training
    #[arg(long)]
    decay: bool,
    /// The share of the negatives that are drawn by how often an entity is an object
    #[arg(long, value_name = "X", default_value_t = Settings::default().popular)]
    popular: f32,
    #[command(flatten)]
    reading: ReadOptions,
}

pub fn run(command: Command, common: &Common) -> Result<()> {
    match command {
        Command::Train(arguments) => train(arguments, common),
        Command::Eval { model, test, filter, reading } => {
            let (model, test) = (Model::load(&model)?, graph::read(&test, &reading)?);
            let filter = filter
                .iter()
                .map(|path| graph::read(path, &reading))
                .collect::<Result<Vec<Graph>>>()?;
            let metrics = model.evaluate(&test, &filter, &common.open_device()?)?;
            if common.json { output::json(&metrics) } else { print(&metrics) }
        }
        Command::Export { model, out } => {
            store::check_output(&out, [&model])?;
            let _lock = output::claim_file(&out)?;
            let model = Model::load(&model)?;
            store::write_atomically(&out, |file| model.export(file))?;
            let (entities, relations) =
                (model.graph().entities().len(), model.graph().relations().len());
            output::note(format_args!(
                "{}: {entities} entities, {relations} relations",
                out.display()
            ));
            Ok(())
        }
    }
}

fn train(arguments: Train, common: &Common) -> Result<()> {
    let Train {
        dimensions, epochs, batch_size, negatives, rate, sharpness, decay, popular, ..
    } = arguments;
    let (Train { graph, valid, out, reading, .. }, seed) = (arguments, common.seed);
    let settings = Settings {
        dimensions,
        epochs,
        batch_size,
        negatives,
        rate,
        sharpness,
        decay,
        popular,
        seed,
    };
    settings.validate()?;
    store::check_output(&out, valid.iter().chain([&graph]))?;
    let _lock = output::claim_file(&out)?;
    let (graph, valid) = (
        graph::read(&graph, &reading)?,
        valid.map(|path| graph::read(&path, &reading)).transpose()?,
    );
    let device = common.open_device()?;

    let (start, mut last_loss) = (Instant::now(), 0.0);
    let model = Model::train(&graph, &settings, &device, &mut |epoch, loss| {
        let seconds = start.elapsed().as_secs_f64();
        output::note(format_args!("epoch {epoch}/{epochs}: loss {loss:.4}, {seconds:.1} s"));
        last_loss = loss;
    })?;
    let seconds = start.elapsed().as_secs_f64();
    model.save(&out)?;

    let metrics = valid.map(|valid| model.evaluate(&valid, &[], &device)).transpose()?;
    let (entities, edges) = (model.graph().entities().len(), model.graph().edge_count());
    if common.json {
        return output::json(&json!({
            "entities": entities, "edges": edges, "loss": last_loss, "seconds": seconds, "valid": metrics,
        }));
    }
    let out = out.display();
    output::line(format_args!(
        "{out}: {entities} entities, {edges} edges with their reverses, on {device}"
    ))?;
    metrics.iter().try_for_each(print)
}

fn print(&Metrics { triples, unknown, mrr, ref hits }: &Metrics) -> Result<()> {
    output::line(format_args!("{:<9}{triples} ({unknown} with an unknown name)", "triples"))?;
    output::line(format_args!("{:<9}{mrr:.4}", "MRR"))?;
    hits.iter().try_for_each(|(k, share)| output::line(format_args!("Hits@{k:<4}{share:.4}")))
}
