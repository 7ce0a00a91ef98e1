//! An undirected graph, laid out for mean-field sweeps.

use std::cmp::Reverse;
use std::ops::Range;

use super::ops::{BLOCK_NODES, Colour, GraphLayout};
use super::{IdTable, Weights};
use crate::{Error, Result};

/// The edges in a block of work, unless one node alone has more.
const BLOCK_EDGES: u32 = 2048;

/// A graph for [`Recorder::mean_field`](super::Recorder::mean_field).
///
/// It numbers the nodes anew, by colour and then by falling degree, so that neighbouring nodes take
/// equal work. Tensors use the new numbers: see [`Self::node`] and [`Self::original`].
#[derive(Clone, Debug)]
pub struct FieldGraph {
    nodes: Vec<u32>,
    originals: Vec<u32>,
    /// Where each colour starts, and then where the last one ends.
    colour_starts: Vec<usize>,
    offsets: Vec<u32>,
    neighbours: Vec<u32>,
    labels: Vec<u32>,
    label_count: usize,
}

/// A [`FieldGraph`] in a set of [`Weights`].
#[derive(Clone, Debug)]
pub struct FieldTables {
    pub(super) graph: IdTable,
    pub(super) layout: GraphLayout,
    /// With several labels: the offsets and the order that list the edges by label, for gradients.
    pub(super) by_label: Option<[IdTable; 2]>,
    pub(super) label_count: usize,
    pub(super) node_count: usize,
}

impl FieldGraph {
    /// Lays out a graph with a colour for each node. An edge is two nodes of different colours and a
    /// label below `label_count`, which picks its coupling.
    pub fn new(colours: &[u32], edges: &[[u32; 3]], label_count: usize) -> Result<Self> {
        let colour = |node: u32| colours.get(node as usize);
        let fits = |&[a, b, label]: &[u32; 3]| {
            colour(a).zip(colour(b)).is_some_and(|(a, b)| a != b) && (label as usize) < label_count
        };
        if let Some(edge) = edges.iter().find(|edge| !fits(edge)) {
            return Err(Error::Invalid(format!(
                "the edge {edge:?} must join two nodes of different colours, with a label below {label_count}"
            )));
        }
        if colours.is_empty() || label_count == 0 || edges.len().max(colours.len()) >= 1 << 28 {
            return Err(Error::Invalid(
                "a graph needs a label, and from 1 to 2^28 nodes and edges".into(),
            ));
        }
        let mut degrees = vec![0u32; colours.len()];
        for &[a, b, _] in edges {
            degrees[a as usize] += 1;
            degrees[b as usize] += 1;
        }
        let mut originals: Vec<u32> = (0..colours.len() as u32).collect();
        originals.sort_by_key(|&node| (colours[node as usize], Reverse(degrees[node as usize])));
        let (mut nodes, mut offsets) = (vec![0; colours.len()], vec![0]);
        for (node, &original) in originals.iter().enumerate() {
            nodes[original as usize] = node as u32;
            offsets.push(offsets[node] + degrees[original as usize]);
        }

        let mut adjacent = vec![[0; 2]; 2 * edges.len()];
        let mut cursors = offsets.clone();
        for &[a, b, label] in edges {
            for [from, to] in [[a, b], [b, a]] {
                let cursor = &mut cursors[nodes[from as usize] as usize];
                adjacent[*cursor as usize] = [nodes[to as usize], label];
                *cursor += 1;
            }
        }
        for bounds in offsets.windows(2) {
            adjacent[bounds[0] as usize..bounds[1] as usize].sort_unstable();
        }
        let (neighbours, labels) = adjacent.into_iter().map(|[node, label]| (node, label)).unzip();

        let mut colour_starts = vec![0];
        for same in originals.chunk_by(|&a, &b| colour(a) == colour(b)) {
            colour_starts.push(colour_starts[colour_starts.len() - 1] + same.len());
        }
        Ok(Self { nodes, originals, colour_starts, offsets, neighbours, labels, label_count })
    }

    /// Colours for [`Self::new`], where the graph has no natural ones: each node takes the first
    /// that no earlier neighbour has.
    pub fn greedy_colours(node_count: usize, edges: &[[u32; 3]]) -> Vec<u32> {
        let mut pairs: Vec<_> =
            edges.iter().map(|&[a, b, _]| (a.max(b) as usize, a.min(b) as usize)).collect();
        pairs.retain(|&(later, _)| later < node_count);
        pairs.sort_unstable();
        let mut colours = vec![0; node_count];
        for earlier in pairs.chunk_by(|a, b| a.0 == b.0) {
            let mut used: Vec<u32> = earlier.iter().map(|&(_, node)| colours[node]).collect();
            used.sort_unstable();
            colours[earlier[0].0] =
                used.into_iter().fold(0, |free, colour| free + u32::from(colour == free));
        }
        colours
    }

    /// The number of nodes.
    pub fn node_count(&self) -> usize {
        self.nodes.len()
    }

    /// The number of edges.
    pub fn edge_count(&self) -> usize {
        self.neighbours.len() / 2
    }

    /// The new number of one of the caller's nodes.
    pub fn node(&self, original: usize) -> usize {
        self.nodes[original] as usize
    }

    /// The caller's number for a node.
    pub fn original(&self, node: usize) -> usize {
        self.originals[node] as usize
    }

    /// The nodes of each colour that is in use, in the order of a sweep.
    pub fn colours(&self) -> impl DoubleEndedIterator<Item = Range<usize>> {
        self.colour_starts.windows(2).map(|bounds| bounds[0]..bounds[1])
    }

    /// The neighbours of a node, ascending, each with the label of its edge.
    pub fn neighbours(&self, node: usize) -> impl ExactSizeIterator<Item = (usize, usize)> {
        let edges = self.offsets[node] as usize..self.offsets[node + 1] as usize;
        let pairs = self.neighbours[edges.clone()].iter().zip(&self.labels[edges]);
        pairs.map(|(&neighbour, &label)| (neighbour as usize, label as usize))
    }

    /// Copies the graph to the device of `weights`.
    pub fn store(&self, weights: &mut Weights) -> Result<FieldTables> {
        let mut blocks = vec![0];
        let colours =
            self.colours().map(|nodes| self.cut_into_blocks(nodes, &mut blocks)).collect();
        let (is_labelled, mut table) = (self.label_count > 1, self.offsets.clone());
        let mut append = |part: &[u32]| {
            table.extend(part);
            table.len() - part.len()..table.len()
        };
        let layout = GraphLayout {
            neighbours: append(&self.neighbours),
            labels: is_labelled.then(|| append(&self.labels)),
            blocks: append(&blocks),
            colours,
        };
        Ok(FieldTables {
            graph: weights.add_ids(&table)?,
            layout,
            by_label: is_labelled.then(|| self.store_by_label(weights)).transpose()?,
            label_count: self.label_count,
            node_count: self.node_count(),
        })
    }

    fn cut_into_blocks(&self, nodes: Range<usize>, blocks: &mut Vec<u32>) -> Colour {
        let (first_block, mut start) = (blocks.len() - 1, nodes.start);
        while start < nodes.end {
            let ends = &self.offsets[start + 1..=nodes.end.min(start + BLOCK_NODES)];
            start += ends.partition_point(|&end| end - self.offsets[start] <= BLOCK_EDGES).max(1);
            blocks.push(start as u32);
        }
        Colour { nodes, blocks: first_block..blocks.len() - 1 }
    }

    fn store_by_label(&self, weights: &mut Weights) -> Result<[IdTable; 2]> {
        let mut order: Vec<u32> = (0..self.labels.len() as u32).collect();
        order.sort_by_key(|&edge| self.labels[edge as usize]);
        let start = |label| {
            order.partition_point(|&edge| (self.labels[edge as usize] as usize) < label) as u32
        };
        let offsets: Vec<u32> = (0..=self.label_count).map(start).collect();
        Ok([weights.add_ids(&offsets)?, weights.add_ids(&order)?])
    }
}
