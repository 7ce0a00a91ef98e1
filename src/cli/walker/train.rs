//! `kgdial walker train`.

use std::io::ErrorKind;
use std::path::PathBuf;

use clap::Args;
use kgdial::graph::ReadOptions;
use kgdial::walker::{Alias, Learning, Parts, Shape, Training, Walker};
use kgdial::{Error, Result, embed, store};
use serde_json::json;

use super::dialogs::{Domains, read_dialogs};
use super::progress::Reporter;
use crate::cli::{Common, graph, output};

#[derive(Args)]
pub struct Arguments {
    /// Triples or RDF, compressed or not
    #[arg(long, value_name = "FILE", required_unless_present = "from")]
    graph: Option<PathBuf>,
    /// Dialogs to learn from: JSON Lines or the OpenDialKG CSV
    #[arg(long, value_name = "FILE")]
    train: Option<PathBuf>,
    /// Dialogs that pick the best epoch
    #[arg(long, value_name = "FILE")]
    valid: Option<PathBuf>,
    /// Split --train 70/15/15 by dialog; `walker eval` on the same file then scores the test part
    #[arg(long, requires = "train", conflicts_with = "valid")]
    split: bool,
    /// The model file to write. MODEL.checkpoint lets the same command resume if it is interrupted
    #[arg(long, value_name = "MODEL")]
    out: PathBuf,
    /// Fine-tune this model, with its settings, in place of starting afresh
    #[arg(long, value_name = "MODEL", conflicts_with_all = ["Shape", "embeddings", "word_vectors"])]
    from: Option<PathBuf>,
    /// Vectors from `embed train`, in place of training TransE again
    #[arg(long, value_name = "MODEL")]
    embeddings: Option<PathBuf>,
    /// Word vectors to start from: a GloVe, word2vec or fastText text file
    #[arg(long, value_name = "FILE")]
    word_vectors: Option<PathBuf>,
    /// More names to link: an alias and its entity on each line
    #[arg(long, value_name = "FILE")]
    aliases: Option<PathBuf>,
    #[command(flatten)]
    reading: ReadOptions,
    #[command(flatten)]
    shape: Shape,
    #[command(flatten)]
    learning: Learning,
    #[command(flatten)]
    domains: Domains,
}

pub fn run(arguments: &Arguments, common: &Common) -> Result<()> {
    let Arguments { graph, train, valid, out, from, embeddings, word_vectors, aliases, .. } =
        arguments;
    let checkpoint = out.with_added_extension("checkpoint");
    let inputs = [graph, train, valid, from, embeddings, word_vectors, aliases];
    store::check_output(out, inputs.into_iter().flatten())?;
    let lock = output::claim_file(out)?;
    // A device such as /dev/null has no place beside it.
    let checkpoint = lock.is_some().then_some(checkpoint);
    checkpoint
        .iter()
        .try_for_each(|path| store::check_output(path, inputs.into_iter().flatten()))?;

    let mut reporter = Reporter::new(true);
    let device = common.open_device()?;
    let base = from.as_ref().map(|path| Walker::open(path, &device)).transpose()?;
    let read_graph = |path| graph::read_with_aliases(path, &arguments.reading);
    let (given_graph, graph_aliases) = graph.as_deref().map(read_graph).transpose()?.unzip();
    let graph =
        given_graph.as_ref().or(base.as_ref().map(Walker::graph)).expect("clap requires one");
    let read = |path: &Option<PathBuf>| path.as_deref().map(read_dialogs).transpose();
    let split_seed = arguments.split.then_some(common.seed);
    let Parts { dialogs, validation, split } =
        Parts::new(read(train)?.unwrap_or_default(), read(valid)?, split_seed, base.as_ref());
    let (dialogs, validation) =
        (arguments.domains.select(dialogs)?, arguments.domains.select(validation)?);
    let embeddings = embeddings.as_deref().map(embed::Model::load).transpose()?;
    let mut aliases = match aliases {
        Some(path) => graph::report_reading(path, Alias::read_with_report(path, graph)?),
        None => Vec::new(),
    };
    aliases.extend(graph_aliases.into_iter().flatten());

    let mut training = Training::new(graph);
    training.settings = base
        .as_ref()
        .map_or_else(|| arguments.shape.settings(embeddings.as_ref()), |it| it.settings().clone());
    training.recipe = arguments.learning.recipe(training.settings.preset, common.seed);
    (training.dialogs, training.validation, training.split) = (&dialogs, &validation, split);
    (training.base, training.embeddings) = (base.as_ref(), embeddings.as_ref());
    (training.word_vectors, training.aliases) = (word_vectors.as_deref(), &aliases);
    training.model_path = Some(out);
    training.checkpoint = checkpoint.as_deref();
    let walker = training.run(&device, &mut |progress| reporter.show(progress))?;
    walker.save(out)?;
    if let Some(path) = checkpoint
        && let Err(source) = std::fs::remove_file(&path)
        && source.kind() != ErrorKind::NotFound
    {
        return Err(Error::Io { path, source });
    }

    let (seconds, mut summary) = (reporter.seconds(), reporter.summary.take());
    drop(reporter);
    if common.json {
        (summary["settings"], summary["seconds"]) = (json!(walker.settings()), json!(seconds));
        return output::json(&summary);
    }
    let kept =
        summary["best_epoch"].as_u64().map_or_else(String::new, |epoch| format!(", epoch {epoch}"));
    output::line(format_args!("{}: trained in {seconds:.1} s on {device}{kept}", out.display()))
}
