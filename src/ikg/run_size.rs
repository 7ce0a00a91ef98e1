//! How many dialogs one run of mean field takes.

use crate::compute::WIDE_TILE;

/// From this many dialogs on, a wide tile with idle lanes is quicker than a tile for each.
pub(super) const WIDE_FROM: usize = 5;
/// The most elements in a run's fields on the CPU. Any wgpu adapter can also bind this many.
const MAX_PORTABLE_FIELD_LEN: usize = 1 << 24;
/// The same on a GPU: 4 GiB, which is 1,024 dialogs on a million nodes.
const MAX_GPU_FIELD_LEN: usize = 1 << 30;
/// Enough to fill a GPU, and few enough that the host's work on one run overlaps the next run.
const GPU_DIALOG_COUNT: usize = 1024;
/// A GPU that cannot allocate a run this small reports its error.
const MIN_GPU_DIALOG_COUNT: usize = 64;

/// The most dialogs in one run. A larger batch takes several runs.
pub(super) struct RunSize {
    dialog_count: usize,
    min_dialog_count: usize,
}

impl RunSize {
    pub fn new(node_count: usize, is_gpu: bool) -> Self {
        let portable_count = round_to_tiles(MAX_PORTABLE_FIELD_LEN / node_count);
        if !is_gpu {
            return Self { dialog_count: portable_count, min_dialog_count: portable_count };
        }
        Self {
            dialog_count: round_to_tiles(MAX_GPU_FIELD_LEN / node_count).min(GPU_DIALOG_COUNT),
            min_dialog_count: portable_count.min(MIN_GPU_DIALOG_COUNT),
        }
    }

    pub fn get(&self) -> usize {
        self.dialog_count
    }

    /// Halves the size after the device could not allocate a run of `failed_count` dialogs. Returns
    /// false if that run was already of the minimum size.
    pub fn shrink(&mut self, failed_count: usize) -> bool {
        let can_shrink = failed_count > self.min_dialog_count;
        if can_shrink {
            self.dialog_count = round_to_tiles(failed_count / 2).max(self.min_dialog_count);
        }
        can_shrink
    }
}

/// Rounds down to whole wide tiles, or else to a count that takes a narrow tile for each dialog.
fn round_to_tiles(dialog_count: usize) -> usize {
    match dialog_count - dialog_count % WIDE_TILE {
        0 => dialog_count.clamp(1, WIDE_FROM - 1),
        rounded_count => rounded_count,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gpu_run_has_1024_dialogs_up_to_a_million_nodes() {
        let node_counts = [10, 100_000, 1 << 20, 3 << 20, 1 << 27];
        let get_sizes = |is_gpu| node_counts.map(|count| RunSize::new(count, is_gpu).get());
        assert_eq!(get_sizes(true), [1024, 1024, 1024, 336, 4]);
        assert_eq!(get_sizes(false)[1..], [160, 16, 4, 1]);
    }

    #[test]
    fn a_gpu_run_shrinks_to_a_size_that_any_adapter_can_bind() {
        let mut size = RunSize::new(2 << 20, true);
        let sizes: Vec<_> =
            std::iter::from_fn(|| size.shrink(size.get()).then(|| size.get())).collect();
        assert_eq!(sizes, [256, 128, 64, 32, 16, 4]);
        assert!(!RunSize::new(100_000, false).shrink(160));
    }
}
