//! `kgdial bench export`: writes what the twins in `benches/frameworks` read.

use std::path::{Path, PathBuf};

use clap::Args;
use kgdial::bench::{Sources, Workload};
use kgdial::compute::Device;
use kgdial::ikg::{self, Ikg};
use kgdial::walker::{Preset, Walker};
use kgdial::{Error, Result, corpus, embed, store};
use ndarray::Array2;
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

use crate::cli::Common;

/// The dialogs of a data folder that give the twins their training batches.
const TRAINED_DIALOGS: usize = 2000;
const TOP: usize = 10;

#[derive(Args)]
#[command(after_help = "\
Examples:
  kgdial bench export --data bench-data --out bench-data/twins
  kgdial bench export --model model.safetensors --dialogs train.csv --out exports")]
pub struct Arguments {
    /// A folder from `bench data`, to export every job of
    #[arg(long, value_name = "DIR", required_unless_present = "model", conflicts_with = "model")]
    data: Option<PathBuf>,
    /// Your own Walker, to export for training as walker.safetensors
    #[arg(long, value_name = "FILE", requires = "dialogs")]
    model: Option<PathBuf>,
    /// The dialogs to train it on
    #[arg(long, value_name = "FILE", requires = "model")]
    dialogs: Option<PathBuf>,
    /// How many of the dialogs, from the first, are also exported for search
    #[arg(long, value_name = "N", default_value = "400")]
    searched: std::num::NonZeroUsize,
    /// The folder to write to
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
}

pub fn run(arguments: Arguments, common: &Common) -> Result<()> {
    let Arguments { data, model, dialogs, searched, out } = arguments;
    let inputs = [model.clone(), dialogs.clone()];
    let device = common.open_device()?;
    std::fs::create_dir_all(&out).map_err(|source| Error::Io { path: out.clone(), source })?;
    let export = |mut walker: Walker, dialogs: &[corpus::Dialog], trained: usize, name: &str| {
        let first = |count: usize| &dialogs[..count.min(dialogs.len())];
        let path = out.join(name).with_extension("safetensors");
        let namesake = data.as_ref().map(|data| data.join(name).with_extension("safetensors"));
        store::check_output(&path, inputs.iter().chain([&namesake]).flatten())?;
        walker.export(first(trained), first(searched.get()), common.seed, &path)
    };
    if let Some((model, dialogs)) = model.zip(dialogs) {
        return export(
            Walker::open(model, &device)?,
            &corpus::read(dialogs)?,
            usize::MAX,
            "walker",
        );
    }

    let workload = Workload::new(Sources { folder: data.clone(), ..Sources::default() })?;
    for (preset, name) in [(Preset::Paper, "paper"), (Preset::Default, "default")] {
        export(workload.walker(preset, &device)?, workload.dialogs()?, TRAINED_DIALOGS, name)?;
    }
    let ikg = Ikg::new(workload.catalog()?, &ikg::Settings::default(), &device)?;
    ikg.export(&workload.states(ikg.catalog())?, TOP, &out.join("ikg.safetensors"))?;
    export_transe(&workload, &device, &out)
}

fn export_transe(workload: &Workload, device: &Device, out: &Path) -> Result<()> {
    let (graph, settings) = (workload.graph()?, embed::Settings::default());
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(settings.seed);
    let [entities, relations] = [graph.entities(), graph.relations()].map(|names| {
        let shape = (names.len(), settings.dimensions);
        Array2::from_shape_simple_fn(shape, || rng.random_range(-0.05..0.05))
    });
    let model =
        embed::Model::new(graph.clone(), embed::Embeddings { entities, relations }, settings)?;
    model.save(&out.join("transe.safetensors"))?;
    model.export_step(device, &out.join("transe-step.safetensors"))
}
