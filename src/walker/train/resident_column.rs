//! A table on the device whose first rows stay, while those after them are replaced in each epoch.

use bytemuck::Pod;

use crate::Result;
use crate::compute::{IdTable, Ids, Recorder, Tensor, Weights};

/// Rows of 32-bit elements, `u32` or `f32`.
pub(super) struct ResidentColumn {
    cols: usize,
    elements: Vec<u32>,
    /// How many of the elements stay.
    permanent_len: usize,
    /// The table, and the elements that it has memory for.
    table: Option<(IdTable, usize)>,
}

impl ResidentColumn {
    pub fn new(cols: usize) -> Self {
        Self { cols, elements: Vec::new(), permanent_len: 0, table: None }
    }

    /// A column of CSR offsets, with no list yet.
    pub fn new_offsets() -> Self {
        Self { elements: vec![0], ..Self::new(1) }
    }

    pub fn get_elements(&self) -> &[u32] {
        &self.elements
    }

    pub fn extend<T: Pod>(&mut self, rows: &[T]) {
        self.elements.extend_from_slice(bytemuck::cast_slice(rows));
    }

    /// Appends more lists to a column of offsets. Their own `offsets` start at 0.
    pub fn extend_offsets(&mut self, offsets: &[u32]) {
        let first_item = self.elements[self.elements.len() - 1];
        self.elements.extend(offsets[1..].iter().map(|offset| first_item + offset));
    }

    /// Makes the rows so far the ones that stay. Call it before the first upload.
    pub fn make_permanent(&mut self) {
        self.permanent_len = self.elements.len();
    }

    /// Drops the rows that don't stay.
    pub fn truncate(&mut self) {
        self.elements.truncate(self.permanent_len);
    }

    /// Copies to the device what it does not have yet. Returns whether that took a new table, which
    /// programs that were recorded earlier don't read.
    pub fn upload(&mut self, weights: &mut Weights) -> Result<bool> {
        let len = self.elements.len();
        if let Some((table, capacity)) = self.table
            && len <= capacity
        {
            weights.write_ids(table, self.permanent_len, &self.elements[self.permanent_len..])?;
            return Ok(false);
        }
        let capacity = (len + (len - self.permanent_len) / 4 + 1024).next_multiple_of(self.cols);
        self.elements.resize(capacity, 0);
        let table = weights.add_id_rows(&self.elements, self.cols);
        self.elements.truncate(len);
        self.table = Some((table?, capacity));
        Ok(true)
    }

    pub fn get_table(&self, r: &Recorder<'_>) -> Ids {
        let (table, _) = self.table.expect("a column is uploaded before a program reads it");
        r.id_table(table)
    }

    pub fn gather_ids(&self, r: &Recorder<'_>, rows: Ids) -> Ids {
        r.gather_ids(self.get_table(r), rows)
    }

    pub fn gather_values(&self, r: &Recorder<'_>, rows: Ids) -> Tensor {
        r.gather(self.get_table(r).0, rows)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::compute::Device;

    #[test]
    fn upload_keeps_the_permanent_rows_and_replaces_the_rest() {
        let mut weights = Weights::new(&Device::cpu(1).unwrap());
        let mut column = ResidentColumn::new(2);
        column.extend(&[1u32, 2]);
        column.make_permanent();
        for (element, row_count, is_new_table) in [(5u32, 3, true), (6, 9, false), (7, 900, true)] {
            column.truncate();
            column.extend(&vec![[element; 2]; row_count]);
            assert_eq!(column.upload(&mut weights).unwrap(), is_new_table);
            let r = Recorder::new(&weights);
            let rows = r.constant_ids(&[0, 1, row_count as u32], 1);
            let gathered = r.output_ids(column.gather_ids(&r, rows));
            let mut program = r.compile().unwrap();
            program.run(&weights).unwrap();
            assert_eq!(
                program.get_ids(gathered).unwrap(),
                [1, 2, element, element, element, element]
            );
        }
    }
}
