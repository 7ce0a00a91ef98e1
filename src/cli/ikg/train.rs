//! `kgdial ikg train`.

use std::path::PathBuf;

use kgdial::Result;
use kgdial::ikg::{Recognition, TrainSettings, Validation, train, validate};
use kgdial::store::check_output;

use super::{GraphOptions, TransitionOptions, read_dialogs};
use crate::cli::{Common, output};

#[derive(clap::Args)]
#[command(after_help = "\
Example:
  kgdial ikg train --graph restaurants.json --dialogs dstc2/train --out restaurants.ikg
  kgdial ikg eval --graph restaurants.ikg --dialogs dstc2/dev")]
pub struct Arguments {
    /// A DSTC2 folder, or labelled dialogs as JSON Lines
    #[arg(long, value_name = "PATH", required = true)]
    dialogs: Vec<PathBuf>,
    /// Other dialogs, on which the learned weights must do as well as uniform ones to be kept
    #[arg(long, value_name = "PATH")]
    valid: Vec<PathBuf>,
    /// The model to write: the graph with its weights, for --graph or --weights
    #[arg(long, value_name = "MODEL")]
    out: PathBuf,
    /// Passes over the dialogs
    #[arg(long, value_name = "N", default_value_t = TrainSettings::default().epochs)]
    epochs: usize,
    /// The first learning rate, which then falls to zero
    #[arg(long, default_value_t = TrainSettings::default().rate)]
    rate: f32,
    /// The version of each turn to learn from
    #[arg(long, default_value = "n-best")]
    input: Recognition,
    #[command(flatten)]
    transition: TransitionOptions,
    #[command(flatten)]
    graph: GraphOptions,
}

pub fn run(arguments: &Arguments, common: &Common) -> Result<()> {
    let Arguments { dialogs, valid, out, epochs, rate, input, transition, graph } = arguments;
    check_output(out, graph.files().chain(dialogs).chain(valid))?;
    let _lock = output::claim_file(out)?;
    let training = TrainSettings {
        epochs: *epochs,
        rate: *rate,
        input: *input,
        transition: transition.get()?,
        seed: common.seed,
    };
    let device = common.open_device()?;
    let (mut catalog, settings) = graph.read(super::print_report)?;
    let held_out = (!valid.is_empty()).then(|| read_dialogs(valid)).transpose()?;
    let trained = train(&mut catalog, &read_dialogs(dialogs)?, &settings, &training, &device)?;
    let validation = held_out
        .map(|it| validate(&mut catalog, &it, &settings, &training, &device))
        .transpose()?;
    catalog.save(out)?;

    let weights = catalog.weights().unwrap_or_default();
    if common.json {
        let (dialogs, skipped, losses) = (trained.dialogs, trained.skipped, trained.losses);
        return output::json(&serde_json::json!({
            "dialogs": dialogs, "skipped": skipped, "losses": losses, "validation": validation, "weights": weights
        }));
    }
    output::line(format_args!(
        "Trained on {} dialogs; {} more have no evidence or goal that the graph knows. Loss {:.3} to {:.3}.",
        trained.dialogs,
        trained.skipped,
        trained.losses[0],
        trained.losses[epochs - 1]
    ))?;
    if let Some(Validation { uniform, learned, kept }) = validation {
        let choice = if kept { "learned" } else { "uniform" };
        output::line(format_args!(
            "Coverage at K=1: {learned:.4} learned, {uniform:.4} uniform. Kept the {choice} weights."
        ))?;
    }
    weights
        .iter()
        .try_for_each(|(attribute, weight)| output::line(format_args!("{weight:.3}  {attribute}")))
}
