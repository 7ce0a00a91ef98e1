//! Learns which of the linked entities a walk starts from.

use ndarray::{Axis, aview1};
use rand::seq::SliceRandom;

use super::Rng;
use crate::Result;
use crate::compute::{Device, Optimizer, Recorder, UpdateRule, Weights};
use crate::walker::counts::CountsView;
use crate::walker::examples::Example;
use crate::walker::knowledge::Knowledge;
use crate::walker::starts::{Candidate, START_FEATURES};

const BATCH: usize = 128;
const STEPS: usize = 500;
const RATE: f32 = 0.1;

/// The candidates of a turn whose gold start is among several.
pub(super) struct Choice {
    candidates: Vec<Candidate>,
    gold: usize,
}

impl Choice {
    pub fn new(knowledge: &Knowledge, counts: CountsView<'_>, example: &Example) -> Option<Self> {
        let candidates = knowledge.candidates(counts, &example.turn.utterances);
        let gold = candidates.iter().position(|it| it.entity == example.start())?;
        (candidates.len() > 1).then_some(Self { candidates, gold })
    }
}

/// Fits a softmax over each turn's candidates, starting from `start_weights`.
pub(super) fn fit(
    start_weights: &mut [f32; START_FEATURES],
    mut choices: Vec<Choice>,
    device: &Device,
    rng: &mut Rng,
) -> Result<()> {
    let Some(widest) = choices.iter().map(|choice| choice.candidates.len()).max() else {
        return Ok(());
    };
    let mut weights = Weights::new(device);
    let learnt = weights.add(aview1(start_weights).insert_axis(Axis(1)))?;
    let mut optimizer = Optimizer::new(&mut weights, &[learnt], UpdateRule::ADAGRAD, RATE)?;

    let r = Recorder::new(&weights);
    let rows = r.rows(BATCH * widest);
    let (turns, features, labels) =
        (r.input_segments(r.rows(BATCH), rows), r.input(rows, START_FEATURES), r.input(rows, 1));
    let loss = r.mul(r.log_softmax(r.matmul(features, r.weight(learnt)), turns), labels);
    let mut program = r.minimize(loss, &optimizer)?;

    choices.shuffle(rng);
    // A handful of turns should only nudge the weights that serve with none.
    for batch in choices.chunks(BATCH).cycle().take(STEPS.min(choices.len())) {
        let (mut offsets, mut values, mut signs) = (vec![0], Vec::new(), Vec::new());
        for Choice { candidates, gold } in batch {
            values.extend(candidates.iter().flat_map(|candidate| candidate.features));
            signs.extend((0..candidates.len()).map(|place| -f32::from(place == *gold)));
            offsets.push(signs.len() as u32);
        }
        program.set_segments(turns, &offsets)?;
        program.set_slice(features, &values)?;
        program.set_slice(labels, &signs)?;
        optimizer.step(&mut program, &mut weights)?;
    }
    program.wait()?;
    start_weights.iter_mut().zip(weights.read(learnt)?).for_each(|(weight, value)| *weight = value);
    Ok(())
}
