//! Handles to the tensors of a recording.

/// The id that names no row. Ops read it, and any other id past a table's end, as a row of zeros.
pub const NONE: u32 = u32::MAX;

/// The score of an excluded item. It is finite because WGSL may assume that infinities never occur.
pub const EXCLUDED: f32 = -1e30;

/// Scores at or below this count as [`EXCLUDED`], whatever has been added to them since.
pub(crate) const EXCLUDED_BELOW: f32 = -1e29;

/// A row count. Its capacity is fixed by the recording; its live value is data of each run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rows {
    pub(crate) recording: u32,
    /// The word of the program's counts that holds the live value.
    pub(crate) slot: usize,
    pub(crate) capacity: usize,
}

impl Rows {
    /// The most rows that a run may have.
    pub fn capacity(self) -> usize {
        self.capacity
    }
}

/// A row-major matrix of `f32` in a recording.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tensor {
    pub(crate) id: usize,
    pub(crate) rows: Rows,
    pub(crate) cols: usize,
}

impl Tensor {
    /// Its row count.
    pub fn rows(self) -> Rows {
        self.rows
    }

    /// Its column count.
    pub fn cols(self) -> usize {
        self.cols
    }

    /// The 32-bit words that it takes at full capacity.
    pub(crate) fn words(self) -> usize {
        self.rows.capacity * self.cols
    }

    /// The rows that so many values make.
    pub(crate) fn whole_rows(self, values: usize) -> crate::Result<usize> {
        let cols = self.cols;
        let rows = values.is_multiple_of(cols).then(|| values / cols);
        rows.ok_or_else(|| {
            crate::Error::Shape(format!("{values} values do not fill rows of {cols}"))
        })
    }

    pub(crate) fn same_shape(self, other: Self) -> bool {
        self.rows == other.rows && self.cols == other.cols
    }
}

/// A row-major matrix of `u32` in a recording, most often one column of row numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ids(pub(crate) Tensor);

impl Ids {
    /// Its row count.
    pub fn rows(self) -> Rows {
        self.0.rows
    }
}

/// A division of consecutive items into segments: tokens into sentences, or edges into neighbour sets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Segments {
    pub(crate) count: Rows,
    /// Segment `s` is the items `offsets[s]..offsets[s + 1]`. The offsets rise from 0 to the live items.
    pub(crate) offsets: Tensor,
    pub(crate) owners: Ids,
}

impl Segments {
    /// The number of segments.
    pub fn count(self) -> Rows {
        self.count
    }

    /// The number of items in all.
    pub fn items(self) -> Rows {
        self.owners.rows()
    }

    /// The segment of each item.
    pub fn owners(self) -> Ids {
        self.owners
    }
}
