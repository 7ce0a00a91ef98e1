//! Takes turns through the Rust API, and times each. `front_ends.py` describes the lines.

use std::io::stdin;
use std::time::Instant;

use kgdial::compute::Device;
use kgdial::ikg::{Catalog, Hypothesis, Ikg, ReadOptions, Settings, Slot, State, Transition};
use kgdial::walker::{Options, Query, Walker};

type Failure = Box<dyn std::error::Error>;

fn main() -> Result<(), Failure> {
    let [_, model, table, top] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: turns WALKER_MODEL TABLE TOP".into());
    };
    let (device, top) = (Device::cpu(1)?, top.parse()?);
    let walker = Walker::open(model, &device)?;
    let (catalog, _) = Catalog::read(table, &ReadOptions::default())?;
    let ikg = Ikg::new(catalog, &Settings::default(), &device)?;
    let (mut session, mut ranker, mut state) = (walker.session(), ikg.ranker(), State::default());
    let options = Options { top, attention: false };
    session.warm_up(options)?;
    ranker.warm_up(top)?;

    for line in stdin().lines() {
        let line = line?;
        let mut found = String::new();
        let mut show = |name: &str, score: f64, reasons: String| {
            found += &format!("{name}\t{score}\t{reasons}\t");
        };
        let elapsed = match &line.split('\t').collect::<Vec<_>>()[..] {
            ["ask", text, history @ ..] => {
                let history = history.iter().map(|&it| it.to_owned()).collect();
                let (query, started) = (Query { history, ..Query::new(*text) }, Instant::now());
                let reply = session.ask(&query, options)?;
                let elapsed = started.elapsed();
                for answer in &reply.answers {
                    show(&answer.entity, answer.score.into(), answer.path.concat().join("|"));
                }
                elapsed + time(|| drop(reply))
            }
            [verb @ ("begin" | "track"), acts @ ..] => {
                if *verb == "begin" {
                    state = State::default();
                }
                let mut said = Hypothesis::default();
                for &[act, attribute, value] in acts.as_chunks().0 {
                    let slots = if act == "deny" { &mut said.deny } else { &mut said.inform };
                    slots.push(Slot::new(attribute, value));
                }
                let (turn, started) = (said.into(), Instant::now());
                state.advance(ikg.catalog(), &turn, Transition::Replace)?;
                let ranking = ranker.rank(&state, top)?;
                let elapsed = started.elapsed();
                for entity in &ranking.entities {
                    show(&entity.name, entity.log_odds, entity.matches.join("|"));
                }
                elapsed + time(|| drop(ranking))
            }
            _ => return Err(format!("not a turn: {line:?}").into()),
        };
        println!("{found}{}", elapsed.as_secs_f64());
    }
    Ok(())
}

fn time(work: impl FnOnce()) -> std::time::Duration {
    let started = Instant::now();
    work();
    started.elapsed()
}
