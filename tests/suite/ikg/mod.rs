#[cfg(feature = "cli")]
mod cli;
mod inference;
mod learning;
mod readers;
mod tracking;

use kgdial::compute::Device;
use kgdial::ikg::{Catalog, Ikg, Ranking, Settings, State, Transition, Turn};

/// The paper's example.
const TOY: &str = "\
Name,Cuisine,Price
Wild Ginger,Asian Fusion,Expensive
John Howie,American,Expensive
McDonald's,American,Cheap
";

const TOWN: &str = "\
Name,Food,Area,Mood
Lotus,Thai,North,Quiet|Romantic
Lotus,Thai,South,Lively
Étoile,Crêpes,North,Romantic|Terrace
Forno,Pizza,South,Lively|Terrace
Siam,thai,North,Quiet
";

fn on_cpu(catalog: Catalog, settings: &Settings) -> Ikg {
    Ikg::new(catalog, settings, &Device::cpu(1).unwrap()).unwrap()
}

fn town() -> Ikg {
    on_cpu(Catalog::parse(TOWN).unwrap(), &Settings::default())
}

fn track(catalog: &Catalog, transition: Transition, turns: &[Turn]) -> State {
    let mut state = State::default();
    for turn in turns {
        state.advance(catalog, turn, transition).unwrap();
    }
    state
}

fn wanting(catalog: &Catalog, slots: &[(&str, &str)]) -> State {
    track(catalog, Transition::Replace, &[Turn::inform(slots.iter().copied())])
}

fn indices(ranking: &Ranking) -> Vec<usize> {
    ranking.entities.iter().map(|entity| entity.index).collect()
}
