//! Ranking more dialogs than one run takes.

use kgdial::compute::{Device, Traffic};
use kgdial::ikg::{Catalog, Ikg, Ranker, Settings, State, Transition, Turn};

const ENTITY_COUNT: usize = 7;
const ATTRIBUTE_COUNT: usize = 20;

/// Each entity has its own index as the value of every attribute.
fn create_ikg(device: &Device) -> Ikg {
    let header: String = (0..ATTRIBUTE_COUNT).map(|index| format!(",a{index}")).collect();
    let format_row = |index| format!("e{index}{}\n", format!(",{index}").repeat(ATTRIBUTE_COUNT));
    let rows: String = (0..ENTITY_COUNT).map(format_row).collect();
    let catalog = Catalog::parse(&format!("name{header}\n{rows}")).unwrap();
    Ikg::new(catalog, &Settings::default(), device).unwrap()
}

/// Dialog `index` asks for `get_slot_count(index)` values of the entity `index % ENTITY_COUNT`.
fn create_states(ikg: &Ikg, count: usize, get_slot_count: fn(usize) -> usize) -> Vec<State> {
    let create_state = |index: usize| {
        let value = (index % ENTITY_COUNT).to_string();
        let attributes: Vec<_> =
            (0..get_slot_count(index)).map(|slot| format!("a{slot}")).collect();
        let turn = Turn::inform(attributes.iter().map(|name| (name.as_str(), value.as_str())));
        let mut state = State::default();
        state.advance(ikg.catalog(), &turn, Transition::Replace).unwrap();
        state
    };
    (0..count).map(create_state).collect()
}

/// Checks each dialog's best entity, and returns what the runs cost.
fn check_rankings(ranker: &mut Ranker<'_>, states: &[State]) -> Traffic {
    let before = Traffic::of_this_thread();
    let rankings = ranker.rank_batch(states, 1).unwrap();
    let actual: Vec<_> = rankings.iter().map(|ranking| ranking.entities[0].index).collect();
    assert_eq!(actual, Vec::from_iter((0..states.len()).map(|index| index % ENTITY_COUNT)));
    Traffic::of_this_thread() - before
}

#[test(cuda, wgpu)]
fn a_run_takes_1024_dialogs_and_grows_for_more_evidence(device: Device) {
    let ikg = create_ikg(&device);
    // The third run exceeds the capacity for evidence of the first two.
    let states = create_states(&ikg, 3 * 1024 + 2, |index| if index < 2048 { 1 } else { 20 });
    assert_eq!(check_rankings(&mut ikg.ranker(), &states).submissions, 4);
}

#[cfg(feature = "cuda")]
#[test(emulator)]
fn the_next_run_is_queued_before_the_first_wait(device: Device) {
    use std::sync::mpsc;

    let ikg = create_ikg(&device);
    let states = create_states(&ikg, 1025, |_| 1);
    let mut ranker = ikg.ranker();
    let (sender, wait_counts) = mpsc::channel();
    // It is called as each run starts.
    let record_wait_count = move || sender.send(Traffic::of_this_thread().waits).is_err();
    kgdial::compute::interruptible(record_wait_count, || check_rankings(&mut ranker, &states));
    let wait_counts = Vec::from_iter(wait_counts);
    assert_eq!(wait_counts, [wait_counts[0]; 2]);
}

#[cfg(feature = "cuda")]
#[test(emulator)]
fn a_run_is_halved_if_the_device_is_out_of_memory(device: Device) {
    let ikg = create_ikg(&device);
    let states = create_states(&ikg, 256, |_| 1);
    super::emulator::sabotage(1, false);
    assert_eq!(check_rankings(&mut ikg.ranker(), &states).submissions, 2);
}
