//! A tiny model of every kind, and what a user would do with an altered one. `fuzz/` runs this too.

use std::path::{Path, PathBuf};

use kgdial::compute::Device;
use kgdial::corpus::{self, Dialog};
use kgdial::graph::Graph;
use kgdial::ikg::{self, Catalog, Ikg, ReadOptions, State, Transition, Turn};
use kgdial::store::Input;
use kgdial::walker::{Alias, Options, Preset, Query, Training, Walker};
use kgdial::{Result, embed};

use super::parts::{Edit, Parts};

const TRIPLES: &str = "Emma\tby\tJane Austen\nEmma\tgenre\tRomance\nPersuasion\tby\tJane Austen
Dracula\tby\tBram Stoker\nDracula\tgenre\tHorror\nJane Austen\tborn in\tSteventon";
const DIALOGS: &str = r#"
{"turns": [{"text": "Who wrote Emma?"}, {"text": "Austen", "path": [["Emma", "by", "Jane Austen"]]}]}
{"turns": [{"text": "I like Emma"}, {"text": "Persuasion",
  "path": [["Emma", "by", "Jane Austen"], ["Jane Austen", "~by", "Persuasion"]]}], "domain": "books"}
{"turns": [{"text": "And Dracula?"}, {"text": "Horror", "path": [["Dracula", "genre", "Horror"]]}]}"#;
const PRESETS: [Preset; 6] = [
    Preset::Default,
    Preset::Paper,
    Preset::Seq2seq,
    Preset::TriLstm,
    Preset::ExtEd,
    Preset::Counting,
];

pub struct Models {
    /// A Walker of each preset, the default first, and then a checkpoint, vectors and a catalog.
    pub originals: Vec<Parts>,
    pub device: Device,
    graph: Graph,
    dialogs: Vec<Dialog>,
    path: PathBuf,
}

impl Models {
    /// `path` is a scratch file.
    pub fn new(path: &Path) -> Result<Self> {
        let models = Self {
            originals: Vec::new(),
            device: Device::cpu(1)?,
            graph: Graph::parse(TRIPLES)?.0,
            dialogs: corpus::parse_jsonl(DIALOGS)?,
            path: path.to_owned(),
        };
        let Self { device, graph, .. } = &models;
        let mut originals = Vec::new();
        let mut keep = |()| originals.push(Parts::of(&std::fs::read(path).unwrap()));
        for preset in PRESETS {
            let mut walker = models.training(preset).run(device, &mut |_| {})?;
            walker.add_aliases(&[Alias { alias: "the count".into(), entity: "Dracula".into() }])?;
            walker.save(path).map(&mut keep)?;
        }
        std::fs::remove_file(path).unwrap();
        models.resume().map(drop).map(&mut keep)?;

        let mut settings = embed::Settings::default();
        (settings.dimensions, settings.epochs, settings.negatives) = (4, 1, 4);
        embed::Model::train(graph, &settings, device, &mut |_, _| {})?.save(path).map(&mut keep)?;

        let mut options = ReadOptions::default();
        options.synonyms.insert("genre", "scary", "Horror");
        let (mut catalog, _) = Catalog::from_input(&Input::from_text("a.tsv", TRIPLES), &options)?;
        let labelled =
            r#"[{"turns": [{"inform": {"genre": "scary"}}], "goal": {"name": "Dracula"}}]"#;
        let labelled: Vec<_> = serde_json::from_str(labelled).unwrap();
        ikg::train(&mut catalog, &labelled, &Default::default(), &Default::default(), device)?;
        catalog.save(path).map(&mut keep)?;
        Ok(Self { originals, ..models })
    }

    /// Alters one of the models, and uses it.
    pub fn try_edits(&self, model: u8, edits: &[Edit]) -> Result<()> {
        let (model, count) = (usize::from(model), self.originals.len());
        let mut parts = self.originals[model % count].clone();
        edits.iter().for_each(|&edit| parts.apply(edit));
        self.try_using(&parts, model / count)
    }

    /// `usage` picks among the things that can be done with a Walker.
    pub fn try_using(&self, parts: &Parts, usage: usize) -> Result<()> {
        let Self { device, graph, path, .. } = self;
        std::fs::write(path, parts.file()).unwrap();
        match parts.metadata["kgdial.kind"].as_str() {
            "walker" => self.consult(Walker::open(path, device)?, usage),
            "walker-checkpoint" => self.consult(self.resume()?, 0),
            "embed" => embed::Model::load(path)?.evaluate(graph, &[], device).map(drop),
            _ => {
                let (catalog, _) = Catalog::read(path, &ReadOptions::default())?;
                let (ikg, mut state) =
                    (Ikg::new(catalog, &Default::default(), device)?, State::default());
                let turn = Turn::inform([("genre", "scary"), ("name", "Emma")]);
                state.advance(ikg.catalog(), &turn, Transition::Replace)?;
                ikg.ranker().rank(&state, 3).map(drop)
            }
        }
    }

    fn consult(&self, walker: Walker, usage: usize) -> Result<()> {
        let walker = match usage % 4 {
            2 => walker.with_graph(&self.graph)?,
            3 => return walker.evaluate_all(&self.dialogs).map(drop),
            _ => walker,
        };
        let mut query = Query::new("Who wrote Emma, Jane Austen?");
        query.history.push("I read the count".into());
        walker.session().ask(&query, Options { top: 3, attention: usage % 4 == 1 }).map(drop)
    }

    fn resume(&self) -> Result<Walker> {
        let mut training = self.training(Preset::Paper);
        training.checkpoint = Some(&self.path);
        training.run(&self.device, &mut |_| {})
    }

    fn training(&self, preset: Preset) -> Training<'_> {
        let mut training = Training::of(preset, &self.graph);
        training.dialogs = &self.dialogs;
        let Training { settings, recipe, .. } = &mut training;
        (settings.entity_size, settings.hidden_size, settings.word_size) = (5, 3, Some(4));
        (recipe.epochs, recipe.embedding_epochs, recipe.questions) = (Some(2), Some(1), Some(0));
        training
    }
}
