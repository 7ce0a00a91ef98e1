//! Many short lists of ids, end to end.

use super::is_ascending_to;
use crate::Result;
use crate::store::{Reader, Writer};

/// List `i` is `values[offsets[i]..offsets[i + 1]]`.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Lists {
    offsets: Vec<u32>,
    values: Vec<u32>,
}

impl Default for Lists {
    fn default() -> Self {
        Self { offsets: vec![0], values: Vec::new() }
    }
}

impl Lists {
    /// `count` lists from pairs of list and value. Values keep their order.
    pub fn from_pairs(count: usize, pairs: &[(u32, u32)]) -> Self {
        let mut offsets = vec![0; count + 1];
        pairs.iter().for_each(|&(list, _)| offsets[list as usize] += 1);
        (0..count).for_each(|list| offsets[list + 1] += offsets[list]);
        let mut values = vec![0; pairs.len()];
        for &(list, value) in pairs.iter().rev() {
            offsets[list as usize] -= 1;
            values[offsets[list as usize] as usize] = value;
        }
        Self { offsets, values }
    }

    pub fn len(&self) -> usize {
        self.offsets.len() - 1
    }

    pub fn get(&self, list: usize) -> &[u32] {
        &self.values[self.offsets[list] as usize..self.offsets[list + 1] as usize]
    }

    pub fn get_mut(&mut self, list: usize) -> &mut [u32] {
        &mut self.values[self.offsets[list] as usize..self.offsets[list + 1] as usize]
    }

    pub fn iter(&self) -> impl Iterator<Item = &[u32]> {
        (0..self.len()).map(|list| self.get(list))
    }

    pub fn offsets(&self) -> &[u32] {
        &self.offsets
    }

    pub fn values(&self) -> &[u32] {
        &self.values
    }

    /// Appends a list, and returns its number.
    pub fn push(&mut self, values: impl IntoIterator<Item = u32>) -> u32 {
        self.values.extend(values);
        self.offsets.push(self.values.len() as u32);
        self.len() as u32 - 1
    }

    pub fn clear(&mut self) {
        self.offsets.truncate(1);
        self.values.clear();
    }

    pub fn store<'a>(&'a self, writer: &mut Writer<'a>, prefix: &str) {
        writer.tensor(&format!("{prefix}.offsets"), &[self.offsets.len()], &self.offsets).tensor(
            &format!("{prefix}.values"),
            &[self.values.len()],
            &self.values,
        );
    }

    /// Reads `count` lists, or any number, whose values must be below `bound`.
    pub fn load(reader: &Reader, prefix: &str, count: Option<usize>, bound: usize) -> Result<Self> {
        let read =
            |name| reader.tensor::<u32>(&format!("{prefix}.{name}")).map(|(_, values)| values);
        let lists = Self { offsets: read("offsets")?, values: read("values")? };
        let fits = is_ascending_to(&lists.offsets, lists.values.len())
            && count.is_none_or(|count| count == lists.len())
            && lists.values.iter().all(|&value| (value as usize) < bound);
        if fits {
            Ok(lists)
        } else {
            Err(reader.damaged(format!("the lists of {prefix} do not fit")))
        }
    }
}
