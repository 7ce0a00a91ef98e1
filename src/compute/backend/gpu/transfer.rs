//! Which words of a run cross between the host and a GPU: the live rows, in few copies.

use std::ops::Range;

use crate::compute::Tensor;
use crate::compute::plan::Plan;
use crate::compute::tape::Count;

/// A gap this short in the outputs is copied along with its neighbors, since each copy is a driver call.
const MAX_DOWNLOAD_GAP: usize = 8192;

/// The upload or the download of a plan. Positions are counted from its start.
pub(crate) struct Transfer {
    /// Ascending.
    parts: Vec<Part>,
    bridged: usize,
    spans: Vec<Range<usize>>,
}

struct Part {
    start: usize,
    words: usize,
    /// The word of the upload that holds its live rows, and its columns, if the host knows those rows.
    live: Option<(usize, usize)>,
}

impl Part {
    fn of(plan: &Plan, tensor: Tensor, start: usize) -> Self {
        let is_known = plan.count_sources[tensor.rows.slot] != Count::Device;
        let live = is_known.then(|| (plan.upload_slot(tensor.rows), tensor.cols));
        Self { start, words: tensor.words(), live }
    }

    fn span(&self, upload: &[u32]) -> Range<usize> {
        let words = self.live.map_or(self.words, |(slot, cols)| upload[slot] as usize * cols);
        self.start..self.start + words
    }
}

impl Transfer {
    pub fn upload(plan: &Plan) -> Self {
        Self::new(plan, &plan.upload, plan.options.max_upload_gap)
    }

    pub fn download(plan: &Plan) -> Self {
        let mut transfer = Self::new(plan, &plan.download, MAX_DOWNLOAD_GAP);
        if plan.options.download_padding {
            transfer.parts = vec![Part { start: 0, words: plan.download.len(), live: None }];
        }
        transfer
    }

    fn new(plan: &Plan, within: &Range<usize>, bridged: usize) -> Self {
        let tensors = plan.ops.iter().flat_map(|op| <[_; 2]>::from(op.operands()).concat());
        let mut parts: Vec<Part> = tensors
            .filter_map(|tensor| Some(Part::of(plan, tensor, plan.offset_in(tensor, within)?)))
            .collect();
        let words = plan.overflow_slots()[1] + 1;
        parts.push(Part { start: plan.counts.start - within.start, words, live: None });
        parts.sort_by_key(|part| part.start);
        parts.dedup_by_key(|part| (part.start, part.live));
        Self { spans: Vec::with_capacity(parts.len()), parts, bridged }
    }

    /// Works out the spans for a run, without the tensors whose starts `is_left_out`.
    pub fn update(&mut self, upload: &[u32], is_left_out: impl Fn(usize) -> bool) {
        self.spans.clear();
        let spans = self.parts.iter().map(|part| part.span(upload));
        for span in spans.filter(|span| !span.is_empty() && !is_left_out(span.start)) {
            match self.spans.last_mut() {
                Some(last) if span.start <= last.end + self.bridged => {
                    last.end = last.end.max(span.end);
                }
                _ => self.spans.push(span),
            }
        }
    }

    pub fn spans(&self) -> &[Range<usize>] {
        &self.spans
    }

    /// The spans of an upload, each with its offset. `upload` may end before the overflow counts.
    pub fn slices<'a>(&self, upload: &'a [u32]) -> impl Iterator<Item = (usize, &'a [u32])> {
        self.spans.iter().map(|span| (span.start, &upload[span.start..span.end.min(upload.len())]))
    }
}
