//! Dialog states as the evidence of the mean-field op.

use super::network::Network;
use super::{Catalog, State};
use crate::Result;
use crate::compute::{Evidence, Program, Recorder};

/// The evidence of a batch of dialogs. It keeps its memory from one batch to the next.
#[derive(Default)]
pub(super) struct Batch {
    pub tiles: usize,
    pub places: Vec<u32>,
    pub strengths: Vec<f32>,
    tile: Vec<(u32, f32)>,
}

impl Batch {
    /// Records the inputs of up to `tiles` tiles with `items` pieces of evidence in all.
    pub fn record(r: &Recorder, lanes: usize, tiles: usize, items: usize) -> Evidence {
        let (tiles, items) = (r.rows(tiles), r.rows(items));
        Evidence { lanes, tiles, places: r.input_ids(items, 1), strengths: r.input(items, 1) }
    }

    pub fn fill(
        &mut self,
        catalog: &Catalog,
        network: &Network,
        states: &[impl std::borrow::Borrow<State>],
        lanes: usize,
    ) {
        self.places.clear();
        self.strengths.clear();
        self.tiles = states.len().div_ceil(lanes);
        for (tile, states) in states.chunks(lanes).enumerate() {
            let first_node = tile * network.graph.node_count();
            for (lane, state) in states.iter().enumerate() {
                let place = |(node, strength): (usize, f64)| {
                    (((first_node + node) * lanes + lane) as u32, strength as f32)
                };
                self.tile.extend(network.evidence(catalog, state.borrow()).map(place));
            }
            self.tile.sort_unstable_by_key(|&(place, _)| place);
            for (place, strength) in self.tile.drain(..) {
                self.places.push(place);
                self.strengths.push(strength);
            }
        }
    }

    pub fn items(&self) -> usize {
        self.places.len()
    }

    pub fn feed(&self, program: &mut Program, evidence: Evidence) -> Result<()> {
        program.set_rows(evidence.tiles, self.tiles)?;
        program.set_ids(evidence.places, &self.places)?;
        program.set_slice(evidence.strengths, &self.strengths)
    }
}
