//! Page-aligned memory that costs nothing until it is touched.

use memmap2::{MmapMut, MmapRaw};

use crate::store::zeroed_pages;
use crate::{Error, Result};

/// Words that kernels reach through pointers.
pub(super) struct Memory {
    pages: MmapRaw,
    words: usize,
}

impl From<MmapMut> for Memory {
    fn from(pages: MmapMut) -> Self {
        Self { words: pages.len() / size_of::<u32>(), pages: pages.into() }
    }
}

impl Memory {
    pub fn zeroed(words: usize) -> Result<Self> {
        let bytes = words.max(1).saturating_mul(size_of::<u32>());
        let pages = zeroed_pages(bytes).map_err(|error| {
            Error::Device(format!("cannot get {} MiB of memory: {error}", bytes >> 20))
        })?;
        Ok(Self { pages: pages.into(), words })
    }

    pub fn start(&self) -> *mut u32 {
        self.pages.as_mut_ptr().cast()
    }

    pub fn words(&self) -> &[u32] {
        // SAFETY: the pages hold this many words. They change only in a run, which borrows their
        // workspace or weights exclusively, and in a weight's `write`, which does too.
        unsafe { std::slice::from_raw_parts(self.start(), self.words) }
    }

    pub fn words_mut(&mut self) -> &mut [u32] {
        // SAFETY: the pages hold this many words, and the borrow is exclusive.
        unsafe { std::slice::from_raw_parts_mut(self.start(), self.words) }
    }
}
