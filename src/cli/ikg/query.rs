//! `kgdial ikg query`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use kgdial::Result;
use kgdial::ikg::{Belief, Catalog, Hypothesis, NetworkSummary, Ranking, Slot, State, read_turns};
use kgdial::store::{check_output, write_atomically};
use serde::Serialize;

use super::{GraphOptions, TransitionOptions};
use crate::cli::{Common, JobLength, output};

const NO_EVIDENCE: &str = "There is nothing to rank by. Say what you want with --want TYPE=VALUE.";

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  kgdial ikg query --graph restaurants.csv --want cuisine=thai --not area=east
  kgdial ikg query --graph restaurants.csv --want name=\"Wild Ginger\" --heatmap similar.svg
  kgdial ikg query --graph restaurants.csv --state dialog.json --want price=cheap --belief area")]
pub struct Arguments {
    /// A value that the user wants, or an entity's name
    #[arg(long, value_name = "TYPE=VALUE")]
    want: Vec<String>,
    /// A value that the user rules out
    #[arg(long, value_name = "TYPE=VALUE")]
    not: Vec<String>,
    /// An attribute that no longer matters
    #[arg(long, value_name = "TYPE")]
    dontcare: Vec<String>,
    /// Earlier turns, with n-best hypotheses if you have them, as JSON Lines
    #[arg(long, value_name = "FILE")]
    turns: Option<PathBuf>,
    /// Carry on the dialog in this file, if it exists, and save it there
    #[arg(long, value_name = "FILE")]
    state: Option<PathBuf>,
    #[command(flatten)]
    transition: TransitionOptions,
    /// Go on, with a note, if --want or --not names something that the graph lacks
    #[arg(long)]
    allow_unknown: bool,
    /// How many entities, and values of each belief, to show
    #[arg(long, value_name = "K", default_value = "10")]
    top: std::num::NonZeroUsize,
    /// Also show the belief over this attribute's values
    #[arg(long, value_name = "TYPE")]
    belief: Vec<String>,
    /// Draw the marginals around the best entities
    #[arg(long, value_name = "SVG")]
    heatmap: Option<PathBuf>,
    /// Use exact inference, for a small graph or one without cycles
    #[arg(long)]
    exact: bool,
    #[command(flatten)]
    graph: GraphOptions,
}

#[derive(Serialize)]
struct Answer<'a> {
    #[serde(flatten)]
    ranking: Ranking,
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<&'static str>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    beliefs: BTreeMap<&'a str, Vec<Belief>>,
    /// What was said that the graph lacks, with the nearest matches.
    unknown: Vec<String>,
    graph: NetworkSummary,
}

pub fn run(arguments: &Arguments, common: &Common) -> Result<()> {
    let inputs = || arguments.graph.files().chain(&arguments.turns);
    arguments.state.iter().try_for_each(|path| check_output(path, inputs()))?;
    arguments
        .heatmap
        .iter()
        .try_for_each(|path| check_output(path, inputs().chain(&arguments.state)))?;
    let outputs = arguments.state.iter().chain(&arguments.heatmap);
    let _locks = outputs.map(|path| output::claim_file(path)).collect::<Result<Vec<_>>>()?;
    let ikg = arguments.graph.open(&common.open_device_for(JobLength::Short)?)?;
    let (state, unknown) = track(arguments, ikg.catalog())?;

    let (top, mut beliefs) = (arguments.top.get(), BTreeMap::new());
    let ranking = if arguments.exact || arguments.heatmap.is_some() || !arguments.belief.is_empty()
    {
        let marginals =
            if arguments.exact { ikg.exact(&state) } else { ikg.ranker().marginals(&state) }?;
        for attribute in &arguments.belief {
            beliefs.insert(attribute.as_str(), marginals.beliefs(attribute, top)?);
        }
        if let Some(path) = &arguments.heatmap {
            write_atomically(path, |file| file.write_all(marginals.heatmap(top).as_bytes()))?;
        }
        marginals.ranking(top)
    } else {
        ikg.ranker().rank(&state, top)?
    };
    if let Some(path) = &arguments.state {
        write_atomically(path, |file| Ok(serde_json::to_writer(file, &state)?))?;
    }

    let note = ranking.entities.is_empty().then_some(NO_EVIDENCE);
    let answer = Answer { ranking, note, beliefs, unknown, graph: ikg.summary() };
    warn(&answer, arguments.exact);
    if common.json { output::json(&answer) } else { print(&answer) }
}

/// The state after the saved one, the file's turns, and one last turn from the flags.
fn track(arguments: &Arguments, catalog: &Catalog) -> Result<(State, Vec<String>)> {
    let saved = arguments.state.as_ref().filter(|path| path.exists());
    let mut state = saved.map(State::read).transpose()?.unwrap_or_default();
    let turns = arguments.turns.as_ref().map(read_turns).transpose()?.unwrap_or_default();
    let slots = |texts: &[String]| {
        texts.iter().map(|text| catalog.parse_slot(text)).collect::<Result<Vec<_>>>()
    };
    let (inform, deny, dontcare) =
        (slots(&arguments.want)?, slots(&arguments.not)?, arguments.dontcare.clone());
    let typed = Some(Hypothesis { inform, deny, dontcare, confidence: 1.0 })
        .filter(|it| *it != Hypothesis::default());

    let transition = arguments.transition.get()?;
    let mut unknown: Vec<Slot> = state.constraints().iter().map(|it| it.slot.clone()).collect();
    for turn in turns {
        unknown.extend(state.advance(catalog, &turn, transition)?);
    }
    if let Some(typed) = typed {
        let mistyped = state.advance(catalog, &typed.into(), transition)?;
        if !arguments.allow_unknown {
            mistyped.iter().try_for_each(|slot| catalog.check(slot))?;
        }
        unknown.extend(mistyped);
    }
    unknown.sort();
    unknown.dedup();
    Ok((
        state,
        unknown.iter().filter_map(|slot| Some(catalog.check(slot).err()?.to_string())).collect(),
    ))
}

fn warn(Answer { ranking, unknown, graph, .. }: &Answer, exact: bool) {
    unknown.iter().for_each(|message| output::note(format_args!("note: {message}")));
    if !ranking.converged {
        output::note("warning: mean field did not converge; lower --potential or --rho");
    }
    if graph.rho >= 1.0 && !exact {
        output::note(format_args!(
            "warning: rho is {:.2}, so the whole graph can turn on and the ranking be noise; a potential below {:.4} avoids that",
            graph.rho,
            (2.0 / graph.eigenvalue).exp()
        ));
    }
}

fn print(answer: &Answer) -> Result<()> {
    output::line(answer.note.unwrap_or("        log-odds  entity"))?;
    for (place, entity) in (1..).zip(&answer.ranking.entities) {
        output::line(format_args!("{place:>4}. {entity}"))?;
    }
    for (attribute, beliefs) in &answer.beliefs {
        output::line("")?;
        output::line(format_args!("share   log-odds  {attribute}"))?;
        beliefs.iter().try_for_each(output::line)?;
    }
    Ok(())
}
