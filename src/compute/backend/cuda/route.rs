//! The ways through a schedule: one graph, or graphs with calls to cuBLAS between them.
//!
//! A graph would fix the sizes of a call to cuBLAS, and live rows are data of each run. So a run
//! with a large product takes a route that is cut around those that may be large.

use std::ops::Range;
use std::sync::Arc;

use super::cublas::{self, Cublas};
use super::driver::{Context, Current};
use super::event::Event;
use super::graph::{Draft, Graph};
use super::memory::Blocks;
use super::order::predecessors;
use crate::Result;
use crate::compute::backend::gpu::{Launch, Product, Replaceable, Schedule};
use crate::compute::plan::Plan;
use crate::compute::{Precision, Traffic};

pub(super) struct Route(Vec<Stage>);

struct Stage {
    graph: Option<Graph>,
    /// What takes the graph's place when its product is large.
    shortcut: Option<Shortcut>,
}

struct Shortcut {
    product: Product,
    precision: Precision,
    spread_bias: Option<Graph>,
}

impl Shortcut {
    /// The live rows, if they make the product large.
    fn large_rows(&self, plan: &Plan, upload: &[u32]) -> Option<usize> {
        let rows = upload[plan.upload_slot(self.product.rows)] as usize;
        cublas::is_large(plan, &self.product, rows).then_some(rows)
    }
}

/// What routes are made from.
pub(super) struct Builder<'a> {
    pub context: &'a Arc<Context>,
    pub schedule: &'a Schedule,
    pub blocks: &'a Blocks,
    pub current: &'a Current,
}

impl<'a> Builder<'a> {
    /// The products that are large when their rows are full.
    pub fn candidates(&self) -> Vec<&'a Replaceable> {
        let may_be_large = |it: &&Replaceable| {
            cublas::is_large(&self.blocks.plan, &it.product, it.product.rows.capacity)
        };
        self.schedule.products.iter().filter(may_be_large).collect()
    }

    /// A route that is cut around `products`. Of `clocks`, which may be none, the first is recorded
    /// at the start, and one after each op.
    pub fn route(&self, products: &[&Replaceable], clocks: &[Event]) -> Result<Route> {
        let (mut stages, mut done) = (Vec::new(), 0);
        for &&Replaceable { product, precision, ref launches, ref spread_bias } in products {
            stages
                .push(Stage { graph: self.between(done..launches.start, clocks)?, shortcut: None });
            let spread_bias = self.graph(spread_bias.as_slice())?;
            stages.push(Stage {
                graph: self.graph(&self.schedule.launches[launches.clone()])?,
                shortcut: Some(Shortcut { product, precision, spread_bias }),
            });
            done = launches.end;
        }
        let graph = self.between(done..self.schedule.launches.len(), clocks)?;
        stages.push(Stage { graph, shortcut: None });
        Ok(Route(stages))
    }

    fn graph(&self, launches: &[Launch]) -> Result<Option<Graph>> {
        let mut draft = Draft::new(self.context, self.current)?;
        for (launch, after) in launches.iter().zip(predecessors(launches)) {
            draft.kernel(launch, self.blocks, &after)?;
        }
        draft.finish()
    }

    /// Some launches, and the clocks among them and at both their ends. With clocks, nothing overlaps.
    fn between(&self, launches: Range<usize>, clocks: &[Event]) -> Result<Option<Graph>> {
        if clocks.is_empty() {
            return self.graph(&self.schedule.launches[launches]);
        }
        let mut draft = Draft::new(self.context, self.current)?;
        let places = [0].iter().chain(&self.schedule.op_ends);
        let mut clocks = places.zip(clocks).skip_while(|(at, _)| **at < launches.start).peekable();
        for place in launches.start..=launches.end {
            while let Some((_, clock)) = clocks.next_if(|(at, _)| **at == place) {
                draft.event(clock, draft.last().as_slice())?;
            }
            if place < launches.end {
                draft.kernel(
                    &self.schedule.launches[place],
                    self.blocks,
                    draft.last().as_slice(),
                )?;
            }
        }
        draft.finish()
    }
}

impl Route {
    pub fn has_large_product(&self, plan: &Plan, upload: &[u32]) -> bool {
        let mut shortcuts = self.0.iter().filter_map(|stage| stage.shortcut.as_ref());
        shortcuts.any(|shortcut| shortcut.large_rows(plan, upload).is_some())
    }

    /// # Safety
    /// `blocks` and any clocks are those that it was made from, and live until the card has finished.
    /// The counts in `upload` are within their capacities.
    pub unsafe fn start(
        &self,
        (cublas, blocks): (Option<&Cublas>, &Blocks),
        upload: &[u32],
        current: &Current,
    ) -> Result<()> {
        for stage in &self.0 {
            let large = stage.shortcut.as_ref().and_then(|shortcut| {
                Some((cublas?, shortcut, shortcut.large_rows(&blocks.plan, upload)?))
            });
            if let Some(graph) = large.map_or(&stage.graph, |(_, it, _)| &it.spread_bias) {
                // SAFETY: as the caller promises.
                unsafe { graph.launch(current) }?;
            }
            if let Some((cublas, Shortcut { product, precision, .. }, rows)) = large {
                // SAFETY: likewise.
                unsafe { cublas.multiply((product, *precision), rows, blocks, current) }?;
                Traffic::record(|totals| {
                    totals.submissions += product.groups as u64;
                    totals.cublas_calls += product.groups as u64;
                    totals.critical_path += product.groups as u64;
                });
            }
        }
        Ok(())
    }
}
