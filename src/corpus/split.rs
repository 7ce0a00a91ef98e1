//! A seeded split of one corpus into training, validation and test dialogs.

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::Xxh3;

use super::Dialog;

/// A split by dialog of 70, 15 and 15 in a hundred. A model stores it, so that evaluation can repeat it.
///
/// It depends on what the dialogs say, not on their order or their file's format, and dialogs that
/// say the same fall in the same part.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Split {
    seed: u64,
    corpus: u64,
}

impl Split {
    /// The split of these dialogs that `seed` gives.
    pub fn new(dialogs: &[Dialog], seed: u64) -> Self {
        Self { seed, corpus: dialogs.iter().map(|it| hash(it, 0)).fold(0, u64::wrapping_add) }
    }

    /// Whether these are the dialogs that it was made from.
    pub fn is_of(self, dialogs: &[Dialog]) -> bool {
        self == Self::new(dialogs, self.seed)
    }

    /// The training, validation and test dialogs.
    pub fn parts(self, dialogs: Vec<Dialog>) -> [Vec<Dialog>; 3] {
        let mut hashes: Vec<u64> = dialogs.iter().map(|dialog| hash(dialog, self.seed)).collect();
        hashes.sort_unstable();
        let cuts =
            [70, 85].map(|percent| hashes.get((hashes.len() * percent).div_ceil(100)).copied());
        let mut parts: [Vec<Dialog>; 3] = Default::default();
        for dialog in dialogs {
            let hash = hash(&dialog, self.seed);
            parts[cuts.iter().flatten().filter(|&&cut| hash >= cut).count()].push(dialog);
        }
        parts
    }
}

fn hash(dialog: &Dialog, seed: u64) -> u64 {
    let mut hasher = Xxh3::with_seed(seed);
    for turn in &dialog.turns {
        for text in turn.paths.iter().flatten().flatten().chain([&turn.text]) {
            hasher.update(text.trim().as_bytes());
            hasher.update(&[0]);
        }
    }
    hasher.digest()
}
