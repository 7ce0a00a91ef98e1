//! `kgdial demo`: both systems on small, embedded, model-written samples.

use kgdial::compute::Device;
use kgdial::graph::Graph;
use kgdial::ikg::{self, Catalog, Ikg, Ranking, State, Transition, Turn};
use kgdial::walker::{Options, Reply, Training, Walker};
use kgdial::{Result, corpus};
use serde_json::json;

use super::walker::ask::{Conversation, path};
use super::walker::progress::Reporter;
use super::{Common, JobLength, output};

/// None of these is among the training dialogs.
const SAID: [&str; 5] = [
    "Who wrote Frankenstein?",
    "Where was she born?",
    "When did Kidnapped come out?",
    "I loved The Time Machine. Is there more by the same author?",
    "Can you recommend something like The Woman in White?",
];

/// The example of Ma et al. (2015).
const RESTAURANTS: &str = "Name,Cuisine,Price
Wild Ginger,Asian Fusion,Expensive
John Howie Steak House,American,Expensive
McDonald's,American,Cheap";
const WANTED: [(&str, &str); 2] = [("Price", "Expensive"), ("Cuisine", "American")];

pub fn run(common: &Common) -> Result<()> {
    let device = common.open_device_for(JobLength::Short)?;
    let (replies, ranking) = (converse(&device, common.seed)?, recommend(&device)?);
    if common.json {
        return output::json(&json!({"said": SAID, "walker": replies, "ikg": ranking}));
    }
    output::line("DialKG Walker: the entity worth saying next")?;
    for (text, reply) in SAID.iter().zip(&replies) {
        output::line(format_args!("  > {text}"))?;
        for answer in &reply.answers {
            output::line(format_args!(
                "    {} ({:.2}): {}",
                answer.entity,
                answer.score,
                path(answer)
            ))?;
        }
    }
    output::line("")?;
    output::line("Inference Knowledge Graph: entities by log-odds")?;
    output::line("  > I want an expensive American restaurant.")?;
    ranking.entities.iter().try_for_each(|entity| output::line(format_args!("    {entity}")))
}

/// What `kgdial serve --demo` serves. The restaurants are made up.
#[cfg(feature = "server")]
pub fn models(device: &Device, seed: u64) -> Result<kgdial::server::Models> {
    let catalog = Catalog::parse(include_str!("restaurants.csv"))?;
    Ok(kgdial::server::Models {
        walker: Some(train(device, seed)?),
        ikg: Some(Ikg::new(catalog, &ikg::Settings::default(), device)?),
        examples: SAID.map(String::from).into(),
    })
}

fn train(device: &Device, seed: u64) -> Result<Walker> {
    let (graph, _) = Graph::parse(include_str!("books.tsv"))?;
    let dialogs = corpus::parse_jsonl(include_str!("dialogs.jsonl"))?;
    let mut training = Training::new(&graph);
    training.dialogs = &dialogs;
    let Training { settings, recipe, .. } = &mut training;
    (settings.entity_size, settings.hidden_size, settings.word_size) = (32, 24, Some(24));
    (recipe.epochs, recipe.questions, recipe.batch_size) = (Some(100), Some(60), 16);
    (recipe.rate, recipe.dropout, recipe.seed) = (0.006, 0.1, seed);

    let mut reporter = Reporter::new(false);
    let walker = training.run(device, &mut |progress| reporter.show(progress))?;
    let (triples, dialogs, seconds) = (graph.edge_count(), dialogs.len(), reporter.seconds());
    drop(reporter);
    output::note(format_args!(
        "Trained a Walker on {triples} triples and {dialogs} dialogs in {seconds:.1} s, on {device}."
    ));
    Ok(walker)
}

fn converse(device: &Device, seed: u64) -> Result<Vec<Reply>> {
    let walker = train(device, seed)?;
    let mut conversation =
        Conversation::new(walker.session(), Options { top: 1, attention: false });
    SAID.iter().map(|text| conversation.say(text)).collect()
}

fn recommend(device: &Device) -> Result<Ranking> {
    let ikg = Ikg::new(Catalog::parse(RESTAURANTS)?, &ikg::Settings::default(), device)?;
    let mut state = State::default();
    state.advance(ikg.catalog(), &Turn::inform(WANTED), Transition::Replace)?;
    ikg.ranker().rank(&state, 3)
}
