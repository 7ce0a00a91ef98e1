//! The corpus statistics on the device, and the ops that compute features from them.

use ndarray::{ArrayView2, aview2};

use super::context::{CONTEXT_FEATURE_COUNT, COUNT_PRIOR, TermInputs};
use super::context_lists::ContextLists;
use super::edge::{EDGE_WEIGHTS, EdgeTable};
use super::{ENTITY_WEIGHTS, EntityFeature};
use crate::Result;
use crate::compute::{
    IdTable, Ids, KeySums, Program, Recorder, Rows, Summands, Tensor, Weight, Weights,
};
use crate::graph::Lists;
use crate::walker::capacities::Capacities;
use crate::walker::counts::Counts;
use crate::walker::knowledge::Knowledge;

/// The feature tables that a decoder reads.
#[derive(Clone, Copy)]
pub(in crate::walker) struct FeatureTables {
    /// A row for each entity, and one of zeros.
    pub entities: Weight,
    /// Each edge's row of `edges`.
    pub edge_rows: IdTable,
    pub edges: Weight,
}

#[derive(Clone, Copy)]
struct ListTables {
    offsets: IdTable,
    values: IdTable,
}

impl ListTables {
    fn upload(weights: &mut Weights, lists: &Lists) -> Result<Self> {
        Ok(Self {
            offsets: weights.add_ids(lists.offsets())?,
            values: weights.add_ids(lists.values())?,
        })
    }
}

/// It is uploaded once. [`Self::record_fold`] writes all that depends on which dialogs are counted.
pub(in crate::walker) struct Statistics {
    pub tables: FeatureTables,
    /// By entity counter: `1 / (count + COUNT_PRIOR)`.
    normalizers: Weight,
    /// By source: its multiplier if its dialog is counted, and else zero.
    source_weights: Weight,

    dialog_count: usize,
    /// The dialog of each event of each counter: first the entities' counters, and then the edges'.
    counter_dialogs: ListTables,
    counter_count: usize,
    /// See [`EdgeTable`].
    edge_counters: IdTable,
    edge_constants: Weight,
    /// See [`ContextLists`].
    sources: ListTables,
    source_dialogs: IdTable,
    source_multipliers: Weight,
    keys: ListTables,
}

impl Statistics {
    /// Uploads the statistics, and computes the features with every dialog counted.
    pub fn new(weights: &mut Weights, knowledge: &Knowledge, counts: &Counts) -> Result<Self> {
        let list_counters = || {
            let mut counter_dialogs = list_entity_events(counts);
            (EdgeTable::new(knowledge, counts, &mut counter_dialogs), counter_dialogs)
        };
        let ((edges, counter_dialogs), context) =
            weights.device().both(list_counters, || ContextLists::new(knowledge, counts));
        let entity_rows = counts.entities.len() + 1;
        let entities = weights.add_zeros((entity_rows, ENTITY_WEIGHTS.len()))?;
        let edge_features = weights.add_zeros((edges.counters.len(), EDGE_WEIGHTS.len()))?;
        let normalizers = weights.add_zeros((entity_rows * ENTITY_WEIGHTS.len(), 1))?;
        let source_weights = weights.add_zeros((context.source_dialogs.len(), 1))?;
        let multipliers = ArrayView2::from(context.source_multipliers.as_chunks::<1>().0);
        let edge_rows = weights.add_ids(&edges.edge_rows)?;
        let statistics = Self {
            tables: FeatureTables { entities, edge_rows, edges: edge_features },
            normalizers,
            source_weights,
            dialog_count: knowledge.usage.dialogs(),
            counter_dialogs: ListTables::upload(weights, &counter_dialogs)?,
            counter_count: counter_dialogs.len(),
            edge_counters: weights.add_ids(edges.counters.as_flattened())?,
            edge_constants: weights.add(aview2(&edges.constants))?,
            sources: ListTables::upload(weights, &context.sources)?,
            source_dialogs: weights.add_ids(&context.source_dialogs)?,
            source_multipliers: weights.add(multipliers)?,
            keys: ListTables::upload(weights, &context.keys)?,
        };
        statistics.count_all_dialogs(weights)?;
        Ok(statistics)
    }

    /// Recomputes the features with no dialog left out.
    pub fn count_all_dialogs(&self, weights: &mut Weights) -> Result<()> {
        let r = Recorder::new(weights);
        let fold = self.record_fold(&r);
        let mut program = r.compile()?;
        fold.feed(&mut program, Some(&[]))?;
        program.run_assignments(weights)
    }

    /// Records the leave-one-fold-out counts. In a run that keeps its fold these ops have no live rows.
    pub fn record_fold(&self, r: &Recorder<'_>) -> FoldInput {
        let switch = r.rows(1);
        let get_rows = |weight: Weight| r.rows_times(switch, weight.shape().0);
        let is_counted = r.input(r.rows_times(switch, self.dialog_count + 1), 1);

        let ListTables { offsets, values } = self.counter_dialogs;
        let counter_rows = r.rows_times(switch, self.counter_count);
        let counts = r.sum_lists(is_counted, r.id_table(offsets), r.id_table(values), counter_rows);

        let entity_counts = r.first_rows(counts, get_rows(self.normalizers));
        let priors = r.fill(entity_counts.rows(), 1, COUNT_PRIOR);
        r.assign(self.normalizers, r.reciprocal(r.add(entity_counts, priors)));
        let entity_rows = get_rows(self.tables.entities);
        let entity_features = r.reshape(r.log1p(entity_counts), entity_rows, ENTITY_WEIGHTS.len());
        r.assign(self.tables.entities, entity_features);

        let edge_rows = get_rows(self.tables.edges);
        let cells = r.rows_times(edge_rows, EDGE_WEIGHTS.len());
        let edge_counts = r.gather(counts, r.first_ids(r.id_table(self.edge_counters), cells));
        let logarithms = r.reshape(r.log1p(edge_counts), edge_rows, EDGE_WEIGHTS.len());
        let constants = r.first_rows(r.weight(self.edge_constants), edge_rows);
        r.assign(self.tables.edges, r.add(logarithms, constants));

        let source_rows = get_rows(self.source_weights);
        let dialogs = r.first_ids(r.id_table(self.source_dialogs), source_rows);
        let multipliers = r.first_rows(r.weight(self.source_multipliers), source_rows);
        r.assign(self.source_weights, r.dots((is_counted.at(dialogs), multipliers.into()), &[]));
        FoldInput { switch, is_counted }
    }

    /// Records the context features of the starts that have these `terms`.
    pub fn record_context(
        &self,
        r: &Recorder<'_>,
        terms: TermInputs,
        capacities: &Capacities,
    ) -> ContextFeatures {
        let normalizers = r.weight(self.normalizers).at(terms.counters);
        let amounts = r.dots((terms.factors.into(), normalizers), &[]);
        let (term_sources, sources) =
            r.expand(terms.source_lists, r.id_table(self.sources.offsets), capacities.sources);
        let source_terms = term_sources.owners();
        let key_lists = r.gather_ids(r.id_table(self.sources.values), sources);
        let (lists, items) = r.expand(key_lists, r.id_table(self.keys.offsets), capacities.keys);
        let summands = Summands {
            segments: r.nest(terms.segments, term_sources),
            lists,
            keys: r.gather_ids(r.id_table(self.keys.values), items),
            weights: r
                .dots((amounts.at(source_terms), r.weight(self.source_weights).at(sources)), &[]),
            routes: r.gather_ids(terms.routes, source_terms),
        };
        let sums = r.sum_by_key(summands, CONTEXT_FEATURE_COUNT, capacities.distinct_keys);
        ContextFeatures { values: r.log1p(sums.sums), sums, summands }
    }
}

/// The dialog of each event of each entity's counters, with one more entity that has no event.
fn list_entity_events(counts: &Counts) -> Lists {
    let mut member_counts = counts.member_counts.iter();
    let mut events = Vec::new();
    for (dialog, members) in (0..).zip(counts.members.iter()) {
        for (&entity, &entity_counts) in members.iter().zip(&mut member_counts) {
            for feature in EntityFeature::ALL {
                let event = (feature.get_counter(entity), dialog);
                events
                    .extend(std::iter::repeat_n(event, feature.get_count(entity_counts) as usize));
            }
        }
    }
    Lists::from_pairs((counts.entities.len() + 1) * EntityFeature::ALL.len(), &events)
}

/// The input that chooses the dialogs to count.
#[derive(Clone, Copy)]
pub(in crate::walker) struct FoldInput {
    /// One row in a run that changes the fold, and else none.
    switch: Rows,
    /// By dialog: 1 or 0. A last row of 1 serves the sources that have no dialog.
    is_counted: Tensor,
}

impl FoldInput {
    /// With `held_out_dialogs`, the next run recomputes the features without them.
    pub fn feed(&self, program: &mut Program, held_out_dialogs: Option<&[usize]>) -> Result<()> {
        let mut is_counted = Vec::new();
        if let Some(dialogs) = held_out_dialogs {
            is_counted.resize(self.is_counted.rows().capacity(), 1.0);
            dialogs.iter().for_each(|&dialog| is_counted[dialog] = 0.0);
        }
        program.set_rows(self.switch, usize::from(held_out_dialogs.is_some()))?;
        program.set_slice(self.is_counted, &is_counted)
    }
}

/// The context features of a batch of starts.
#[derive(Clone, Copy)]
pub(in crate::walker) struct ContextFeatures {
    /// A row for each pair of start and entity that a term joins: see [`Self::find_rows`].
    pub values: Tensor,
    pub summands: Summands,
    sums: KeySums,
}

impl ContextFeatures {
    /// The row of `values` for each pair of entity and start, or `NONE` if its features are all zero.
    pub fn find_rows(&self, r: &Recorder<'_>, entities: Ids, starts: Ids) -> Ids {
        r.find_key(self.sums, entities, starts)
    }
}
