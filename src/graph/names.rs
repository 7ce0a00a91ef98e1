//! Interned names.

use std::sync::OnceLock;

use xxhash_rust::xxh3::xxh3_64;

use super::is_ascending_to;
use super::nearest;
use crate::store::{Reader, Writer};
use crate::text::fold;
use crate::{Error, Result};

const EMPTY: u32 = u32::MAX;
/// How much of a name is fetched ahead of a comparison.
const TYPICAL_BYTES: usize = 48;
/// A batch that keeps the memory busy, and stays in the first cache.
pub(super) const BATCH_NAMES: usize = 128;

/// Distinct strings, numbered from 0 in the order of their first insertion.
#[derive(Clone, Debug)]
pub struct Names {
    text: String,
    /// Name `i` is `text[offsets[i]..offsets[i + 1]]`.
    offsets: Vec<u32>,
    /// A hash table of ids with linear probing, at most half full. It is plain data, so a model file holds it as it is.
    slots: Vec<u32>,
    folded: OnceLock<Box<Folded>>,
    signatures: OnceLock<Vec<u128>>,
}

/// The names grouped by folded spelling, each group a linked list.
#[derive(Clone, Debug, Default)]
struct Folded {
    keys: Names,
    last_with_key: Vec<u32>,
    previous: Vec<u32>,
}

impl Default for Names {
    fn default() -> Self {
        Self {
            text: String::new(),
            offsets: vec![0],
            slots: vec![EMPTY; 8],
            folded: OnceLock::new(),
            signatures: OnceLock::new(),
        }
    }
}

impl PartialEq for Names {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text && self.offsets == other.offsets
    }
}

impl<S: AsRef<str>> FromIterator<S> for Names {
    fn from_iter<I: IntoIterator<Item = S>>(names: I) -> Self {
        let mut interned = Self::new();
        for name in names {
            interned.insert(name.as_ref());
        }
        interned
    }
}

impl Names {
    /// No names.
    pub fn new() -> Self {
        Self::default()
    }

    /// The number of names.
    pub fn len(&self) -> usize {
        self.offsets.len() - 1
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The length of all the names together.
    pub(crate) fn bytes(&self) -> usize {
        self.text.len()
    }

    /// The name with this id, which must be below [`len`](Self::len).
    pub fn name(&self, id: u32) -> &str {
        &self.text[self.offsets[id as usize] as usize..self.offsets[id as usize + 1] as usize]
    }

    /// The names in the order of their ids.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &str> + Clone {
        (0..self.len() as u32).map(|id| self.name(id))
    }

    /// The id of exactly this spelling.
    pub fn id(&self, name: &str) -> Option<u32> {
        self.id_hashed(name, hash(name))
    }

    /// The id of a name, which is added if it is new.
    ///
    /// # Panics
    /// If the names outgrow 4 GiB, which the limit on input files rules out.
    pub fn insert(&mut self, name: &str) -> u32 {
        self.insert_hashed(name, hash(name))
    }

    /// As [`Self::insert`], for a batch.
    pub(super) fn insert_all(&mut self, names: &[&str]) -> Vec<u32> {
        let hashes = self.prefetch(names);
        names.iter().zip(hashes).map(|(name, hash)| self.insert_hashed(name, hash)).collect()
    }

    /// As [`Self::id`], for a batch.
    pub(super) fn ids(&self, names: &[&str]) -> impl Iterator<Item = Option<u32>> {
        names.iter().zip(self.prefetch(names)).map(|(name, hash)| self.id_hashed(name, hash))
    }

    /// Hashes the names, and reads what looking them up will. In a large table each lookup misses
    /// the cache three times in a row, and here the misses of different names overlap.
    fn prefetch(&self, names: &[&str]) -> Vec<usize> {
        let hashes: Vec<usize> = names.iter().map(|name| hash(name)).collect();
        // No load in a pass waits for another or for a branch. Few searches go past a second slot.
        let (mask, last) = (self.slots.len() - 1, self.offsets.len() - 1);
        let probes =
            hashes.iter().map(|&hash| [0, 1].map(|it| self.slots[hash.wrapping_add(it) & mask]));
        let mut found = probes.collect::<Vec<_>>().into_flattened();
        found.iter_mut().for_each(|id| *id = self.offsets[last.min(*id as usize)]);
        if let Some(end) = self.text.len().checked_sub(1) {
            let byte = |at: usize| self.text.as_bytes()[at.min(end)];
            let touch = |sum, &start: &u32| {
                sum ^ byte(start as usize) ^ byte(start as usize + TYPICAL_BYTES)
            };
            std::hint::black_box(found.iter().fold(0, touch));
        }
        hashes
    }

    fn id_hashed(&self, name: &str, hash: usize) -> Option<u32> {
        Some(self.slots[self.slot(name, hash)]).filter(|&id| id != EMPTY)
    }

    fn insert_hashed(&mut self, name: &str, hash: usize) -> u32 {
        let slot = self.slot(name, hash);
        if self.slots[slot] != EMPTY {
            return self.slots[slot];
        }
        let id = self.len() as u32;
        self.text.push_str(name);
        self.offsets.push(u32::try_from(self.text.len()).expect("names fit in 4 GiB"));
        self.slots[slot] = id;
        self.folded.take();
        self.signatures.take();
        if self.len() * 2 > self.slots.len() {
            self.grow();
        }
        id
    }

    /// The id of this spelling, or else of the one name that differs only in case, or else of the one that folds alike.
    ///
    /// The first miss builds an index, so later ones are cheap.
    pub fn find(&self, name: &str) -> Option<u32> {
        self.id(name).or_else(|| {
            let mut alike: Vec<u32> = self.folding_like(name).collect();
            if alike.len() > 1 {
                let lower = name.trim().to_lowercase();
                alike.retain(|&id| self.name(id).to_lowercase() == lower);
            }
            (alike.len() == 1).then(|| alike[0])
        })
    }

    /// As [`find`](Self::find), with an error that calls the name a `kind` and gives the nearest ones.
    pub(crate) fn require(&self, kind: &str, name: &str) -> Result<u32> {
        self.find(name).ok_or_else(|| Error::Unknown {
            kind: kind.to_owned(),
            name: name.to_owned(),
            nearest: self.nearest(name),
        })
    }

    /// Up to three names that a user may have meant, the likeliest first.
    pub fn nearest(&self, name: &str) -> Vec<String> {
        let signatures =
            self.signatures.get_or_init(|| self.iter().map(nearest::signature).collect());
        nearest::nearest(self, signatures, name)
    }

    /// Adds the names to a model file, as tensors whose names start with `prefix`.
    pub fn store<'a>(&'a self, writer: &mut Writer<'a>, prefix: &str) {
        writer
            .tensor(&format!("{prefix}.text"), &[self.text.len()], self.text.as_bytes())
            .tensor(&format!("{prefix}.offsets"), &[self.offsets.len()], &self.offsets)
            .tensor(&format!("{prefix}.slots"), &[self.slots.len()], &self.slots);
    }

    /// Reads what [`store`](Self::store) wrote, and checks every index in it.
    pub fn load(reader: &Reader, prefix: &str) -> Result<Self> {
        let text = String::from_utf8(reader.tensor(&format!("{prefix}.text"))?.1)
            .map_err(|_| reader.damaged(format!("{prefix} is not UTF-8")))?;
        let offsets: Vec<u32> = reader.tensor(&format!("{prefix}.offsets"))?.1;
        if !is_ascending_to(&offsets, text.len())
            || !offsets.iter().all(|&at| text.is_char_boundary(at as usize))
        {
            return Err(reader.damaged(format!("the offsets of {prefix} do not fit its text")));
        }
        let slots: Vec<u32> = reader.tensor(&format!("{prefix}.slots"))?.1;
        let count = offsets.len() - 1;
        let mut ids = slots.iter().filter(|&&id| id != EMPTY);
        let has_room = slots.len().is_power_of_two() && slots.len() >= (count * 2).max(2);
        if !has_room || ids.clone().count() != count || ids.any(|&id| id as usize >= count) {
            return Err(reader.damaged(format!("the index of {prefix} does not fit its names")));
        }
        Ok(Self { text, offsets, slots, folded: OnceLock::new(), signatures: OnceLock::new() })
    }

    /// The slot that holds `name`, or the empty one where it belongs.
    fn slot(&self, name: &str, hash: usize) -> usize {
        let mask = self.slots.len() - 1;
        let mut slot = hash & mask;
        while self.slots[slot] != EMPTY && self.name(self.slots[slot]) != name {
            slot = (slot + 1) & mask;
        }
        slot
    }

    fn grow(&mut self) {
        self.slots = vec![EMPTY; self.slots.len() * 2];
        let mask = self.slots.len() - 1;
        for id in 0..self.len() as u32 {
            // The names are distinct, so none is compared.
            let mut slot = hash(self.name(id)) & mask;
            while self.slots[slot] != EMPTY {
                slot = (slot + 1) & mask;
            }
            self.slots[slot] = id;
        }
    }

    fn folding_like(&self, name: &str) -> impl Iterator<Item = u32> {
        let folded = self.folded.get_or_init(|| {
            let mut folded = Box::<Folded>::default();
            for (id, name) in (0..).zip(self.iter()) {
                let key = folded.keys.insert(&folded_key(name));
                folded.last_with_key.resize(folded.keys.len(), EMPTY);
                folded
                    .previous
                    .push(std::mem::replace(&mut folded.last_with_key[key as usize], id));
            }
            folded
        });
        let last = folded.keys.id(&folded_key(name)).map(|key| folded.last_with_key[key as usize]);
        std::iter::successors(last, |&id| {
            Some(folded.previous[id as usize]).filter(|&id| id != EMPTY)
        })
    }
}

fn hash(name: &str) -> usize {
    xxh3_64(name.as_bytes()) as usize
}

/// The folded name, with the symbols that change a meaning: `~r` is not `r`, `-1` is not `1`, `A+` is
/// not `A-`, and a name of symbols alone, such as `$$`, stays as it is.
fn folded_key(name: &str) -> String {
    let (name, folded) = (name.trim(), fold(name));
    let sign = match name.as_bytes() {
        _ if folded.is_empty() => return name.to_owned(),
        [b'!', b'=', ..] => "!=",
        [b'~', ..] | [b'-', b'0'..=b'9', ..] => &name[..1],
        _ if name.ends_with('>') => "",
        // A comparison: `>3` is not `3`.
        _ => &name[..name.len() - name.trim_start_matches(['<', '>', '≤', '≥', '≠']).len()],
    };
    let suffix = &name[name.trim_end_matches(['+', '-', '#']).len()..];
    if sign.is_empty() && suffix.is_empty() { folded } else { [sign, &folded, suffix].concat() }
}
