//! Runs mean field for one dialog or many.

use super::batch::Batch;
use super::run_size::{RunSize, WIDE_FROM};
use super::{Ikg, Marginals, Ranking, State};
use crate::compute::queue::{Batches, run_queued};
use crate::compute::{Best, Evidence, Ids, Program, Recorder, Tensor, WIDE_TILE};
use crate::{Error, Result};

/// Explaining this many rankings takes about 100 µs, which is worth waking a thread for.
const DIALOGS_FOR_A_THREAD: usize = 32;
/// The programs that a ranker keeps. The one that was used longest ago makes way.
const MAX_PROGRAMS: usize = 4;

/// One thread's handle on an [`Ikg`].
pub struct Ranker<'a> {
    ikg: &'a Ikg,
    batch: Batch,
    run_size: RunSize,
    /// The last one is the last used.
    programs: Vec<Inference>,
}

#[derive(Clone, Copy, PartialEq)]
enum Wanted {
    Top(usize),
    AllFields,
}

/// A compiled program and its handles.
struct Inference {
    wanted: Wanted,
    program: Program,
    handles: Handles,
}

struct Handles {
    evidence: Evidence,
    /// The best entities' fields, or every node's.
    fields: Tensor,
    nodes: Option<Ids>,
    settled: Ids,
}

impl<'a> Ranker<'a> {
    pub(super) fn new(ikg: &'a Ikg) -> Self {
        let run_size = RunSize::new(ikg.network.graph.node_count(), ikg.weights.device().is_gpu());
        Self { ikg, batch: Batch::default(), run_size, programs: Vec::new() }
    }

    /// The `k` entities that fit a dialog best.
    pub fn rank(&mut self, state: &State, k: usize) -> Result<Ranking> {
        Ok(self.rank_batch(std::slice::from_ref(state), k)?.remove(0))
    }

    /// The `k` best entities for each of many dialogs, which share their sweeps.
    ///
    /// A GPU takes 1,024 dialogs in a run if its memory allows, while the host builds the next run.
    pub fn rank_batch(&mut self, states: &[State], k: usize) -> Result<Vec<Ranking>> {
        if k == 0 {
            return Err(Error::Invalid("ask for one entity or more".into()));
        }
        let k = k.min(self.ikg.network.candidates.len());
        let mut rankings = Vec::with_capacity(states.len());
        while rankings.len() < states.len() {
            self.rank_until_overflow(&states[rankings.len()..], k, &mut rankings)?;
        }
        Ok(rankings)
    }

    /// Appends the rankings of `states`, on a program that fits their first run. It stops early at
    /// a run with more evidence than that program's capacity, or after it has shrunk `run_size`.
    fn rank_until_overflow(
        &mut self,
        states: &[State],
        k: usize,
        rankings: &mut Vec<Ranking>,
    ) -> Result<()> {
        let ikg = self.ikg;
        let run_size = self.run_size.get().min(states.len());
        let mut inference = match self.prepare_run(&states[..run_size], Wanted::Top(k)) {
            Err(Error::Device(_))
                if !ikg.weights.device().is_lost() && self.run_size.shrink(run_size) =>
            {
                return Ok(());
            }
            prepared => prepared?,
        };
        let Inference { program, handles, .. } = &mut inference;
        let mut runs =
            RankingRuns { ikg, states, run_size, k, handles, batch: &mut self.batch, rankings };
        match run_queued(program, &mut (0..states.len().div_ceil(run_size)), &mut runs) {
            Ok(()) | Err(Error::Capacity { .. }) => self.programs.push(inference),
            Err(error) => return Err(error),
        }
        Ok(())
    }

    /// Records and runs the programs for one dialog and for a tile of them, so that the first ranking
    /// of `k` entities is as quick as the rest.
    pub fn warm_up(&mut self, k: usize) -> Result<()> {
        let states = vec![State::default(); WIDE_TILE];
        [WIDE_TILE, WIDE_FROM - 1]
            .into_iter()
            .try_for_each(|count| self.rank_batch(&states[..count], k).map(drop))
    }

    /// Every node's marginal, for beliefs and the heat map.
    pub fn marginals(&mut self, state: &State) -> Result<Marginals<'a>> {
        let mut inference = self.prepare_run(std::slice::from_ref(state), Wanted::AllFields)?;
        self.batch.feed(&mut inference.program, inference.handles.evidence)?;
        inference.program.run(&self.ikg.weights)?;
        let Inference { program, handles, .. } = self.programs.push_mut(inference);
        let fields = program.get_slice(handles.fields)?.iter().copied().map(f64::from).collect();
        Ok(Marginals::new(self.ikg, state, fields, sweeps(program.get_ids(handles.settled)?[0])))
    }

    /// Fills `batch` from `states`. Removes a program that fits it from `programs`, or records one.
    fn prepare_run(&mut self, states: &[State], wanted: Wanted) -> Result<Inference> {
        let lanes = if states.len() < WIDE_FROM { 1 } else { WIDE_TILE };
        self.batch.fill(&self.ikg.catalog, &self.ikg.network, states, lanes);
        let (tiles, items) = (self.batch.tiles, self.batch.items());
        let has_capacity = |inference: &Inference| {
            let evidence = inference.handles.evidence;
            (inference.wanted, evidence.lanes) == (wanted, lanes)
                && tiles <= evidence.tiles.capacity()
                && items <= evidence.places.rows().capacity()
        };
        if let Some(index) = self.programs.iter().rposition(has_capacity) {
            return Ok(self.programs.remove(index));
        }
        self.programs.drain(..self.programs.len().saturating_sub(MAX_PROGRAMS - 1));
        // A GPU is slow to compile a program, and a server's batches come in every size.
        let tile_capacity = if self.ikg.weights.device().is_gpu() {
            tiles.next_power_of_two().min(self.run_size.get().div_ceil(lanes))
        } else {
            tiles
        };
        let item_capacity = items.max(16 * lanes * tile_capacity).next_power_of_two();
        self.record(wanted, lanes, tile_capacity, item_capacity)
    }

    fn record(
        &self,
        wanted: Wanted,
        lanes: usize,
        tiles: usize,
        items: usize,
    ) -> Result<Inference> {
        let Ikg { network, weights, tables, couplings, .. } = self.ikg;
        let r = Recorder::new(weights);
        let evidence = Batch::record(&r, lanes, tiles, items);
        let solved = r.mean_field(tables, r.weight(*couplings), evidence, network.convergence);
        let (fields, nodes) = match wanted {
            Wanted::AllFields => (solved.field, None),
            Wanted::Top(k) => {
                let Best { items, scores } = r.rank_nodes(solved, network.candidates.clone(), k);
                (scores, Some(r.output_ids(items)))
            }
        };
        let (fields, settled) = (r.output(fields), r.output_ids(solved.settled));
        let handles = Handles { evidence, fields, nodes, settled };
        Ok(Inference { wanted, program: r.compile()?, handles })
    }
}

/// The runs of one program that rank `states`, `run_size` at a time.
struct RankingRuns<'a> {
    ikg: &'a Ikg,
    states: &'a [State],
    run_size: usize,
    k: usize,
    handles: &'a Handles,
    /// It already contains the evidence of run 0.
    batch: &'a mut Batch,
    rankings: &'a mut Vec<Ranking>,
}

impl<'a> RankingRuns<'a> {
    fn get_states(&self, run_index: usize) -> &'a [State] {
        self.states.chunks(self.run_size).nth(run_index).unwrap_or_default()
    }
}

impl Batches for RankingRuns<'_> {
    fn start(&mut self, program: &mut Program, index: usize) -> Result<()> {
        let Ikg { catalog, network, weights, .. } = self.ikg;
        let evidence = self.handles.evidence;
        if index > 0 {
            self.batch.fill(catalog, network, self.get_states(index), evidence.lanes);
        }
        self.batch.feed(program, evidence)?;
        program.start(weights)
    }

    fn finish(&mut self, program: &Program, index: usize) -> Result<()> {
        let Self { ikg, k, handles, .. } = *self;
        let states = self.get_states(index);
        let nodes = program.get_ids(handles.nodes.expect("recorded for a top k"))?;
        let fields = program.get_slice(handles.fields)?;
        let settled = program.get_ids(handles.settled)?;
        let create_ranking = |dialog: usize| {
            let best = (dialog * k..(dialog + 1) * k)
                .map(|position| (nodes[position] as usize, f64::from(fields[position])));
            Ranking::new(ikg, &states[dialog], best, sweeps(settled[dialog]))
        };
        let mut parts = Vec::new();
        let sizes = (states.len(), DIALOGS_FOR_A_THREAD);
        ikg.weights.device().in_parts(&mut parts, sizes, |part: &mut Vec<_>, dialogs| {
            part.extend(dialogs.map(create_ranking));
        });
        self.rankings.extend(parts.into_iter().flatten());
        Ok(())
    }
}

fn sweeps(settled: u32) -> Option<u32> {
    (settled > 0).then_some(settled)
}
