//! A model file taken apart, changed, and put together with a right checksum.
//!
//! It uses only the safetensors library and the recipe in `docs/formats.md`, as another writer would.

use std::collections::BTreeMap;

use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};
use serde_json::{Value, json};
use xxhash_rust::xxh3::Xxh3;

/// A kind of change, its target, two bytes of position and four of value.
pub type Edit = [u8; 8];

const CHECKSUM: &str = "kgdial.checksum";

#[derive(Clone)]
pub struct Parts {
    pub metadata: BTreeMap<String, String>,
    pub tensors: BTreeMap<String, Tensor>,
}

#[derive(Clone)]
pub struct Tensor {
    pub dtype: Dtype,
    pub shape: Vec<usize>,
    pub bytes: Vec<u8>,
}

impl Parts {
    pub fn of(file: &[u8]) -> Self {
        let (_, header) = SafeTensors::read_metadata(file).unwrap();
        let mut metadata = BTreeMap::from_iter(header.metadata().clone().unwrap());
        metadata.remove(CHECKSUM);
        let own = |(name, view): (String, TensorView)| {
            let (shape, bytes) = (view.shape().to_vec(), view.data().to_vec());
            (name, Tensor { dtype: view.dtype(), shape, bytes })
        };
        let tensors = SafeTensors::deserialize(file).unwrap().tensors();
        Self { metadata, tensors: tensors.into_iter().map(own).collect() }
    }

    pub fn file(&self) -> Vec<u8> {
        let mut checksum = Xxh3::new();
        for (key, value) in &self.metadata {
            checksum.update(format!("{key}\0{value}\0").as_bytes());
        }
        for (name, Tensor { dtype, shape, bytes }) in &self.tensors {
            checksum.update(format!("{name}\0{dtype}{shape:?}\0").as_bytes());
            checksum.update(bytes);
        }
        let checksum = (CHECKSUM.to_owned(), format!("{:016x}", checksum.digest()));
        let metadata = self.metadata.clone().into_iter().chain([checksum]).collect();
        let views = self.tensors.iter().map(|(name, Tensor { dtype, shape, bytes })| {
            (name, TensorView::new(*dtype, shape.clone(), bytes).unwrap())
        });
        safetensors::serialize(views, Some(metadata)).unwrap()
    }

    pub fn apply(&mut self, [kind, target, low, high, value @ ..]: Edit) {
        let (target, at) = (usize::from(target), usize::from(u16::from_le_bytes([low, high])));
        let small = usize::from(value[0]);
        if kind % 4 == 0 {
            let keys = self.metadata.iter_mut().filter(|(key, _)| !key.starts_with("kgdial."));
            let mut texts: Vec<_> = keys.map(|(_, text)| text).collect();
            let place = target % texts.len();
            *texts[place] = alter_json(texts[place].parse().unwrap(), at, value).to_string();
            return;
        }
        let names: Vec<String> = self.tensors.keys().cloned().collect();
        let (name, other) = (&names[target % names.len()], &names[small % names.len()]);
        let other = self.tensors[other].clone();
        let tensor = self.tensors.get_mut(name).unwrap();
        let rows = tensor.shape[0];
        match kind / 4 % 12 {
            0 => tensor.change(at, |_| u32::from_le_bytes(value)),
            1 | 2 => tensor.change(at, |_| small as u32),
            3 => tensor.change(at, |old| old.wrapping_add(1)),
            4 => tensor.change(at, |old| old.wrapping_sub(1)),
            5 => tensor.fill(u32::from_le_bytes(value)),
            6 => tensor.fill([0.0, f32::MAX, f32::MIN, 1e20][small % 4].to_bits()),
            7 => tensor.resize(0, (rows + small % 5).saturating_sub(2)),
            8 => tensor.resize(at, small),
            9 => tensor.shape.reverse(),
            10 if names.len() > 1 => _ = self.tensors.remove(name),
            _ => *tensor = other,
        }
    }
}

impl Tensor {
    pub fn fill(&mut self, word: u32) {
        self.bytes.iter_mut().zip(word.to_le_bytes().iter().cycle()).for_each(|(to, of)| *to = *of);
    }

    /// Changes four bytes, which are one value of any type but text.
    fn change(&mut self, at: usize, change: impl Fn(u32) -> u32) {
        let (words, _) = self.bytes.as_chunks_mut::<4>();
        if let Some(at) = at.checked_rem(words.len()) {
            words[at] = change(u32::from_le_bytes(words[at])).to_le_bytes();
        }
    }

    /// Cuts the values short, or repeats them.
    fn resize(&mut self, axis: usize, length: usize) {
        let axis = axis % self.shape.len();
        self.shape[axis] = length;
        let bytes = self.shape.iter().product::<usize>() * self.dtype.bitsize() / 8;
        let repeated = self.bytes.iter().copied().cycle().chain(std::iter::repeat(0));
        self.bytes = repeated.take(bytes).collect();
    }
}

/// Replaces one value, at any depth.
fn alter_json(mut root: Value, at: usize, [choice, number, ..]: [u8; 4]) -> Value {
    let mut pointers = vec![String::new()];
    for next in 0.. {
        let Some(pointer) = pointers.get(next).cloned() else { break };
        let keys = match root.pointer(&pointer) {
            Some(Value::Object(fields)) => fields.keys().cloned().collect(),
            Some(Value::Array(items)) => (0..items.len()).map(|it| it.to_string()).collect(),
            _ => Vec::new(),
        };
        pointers.extend(keys.iter().map(|key| format!("{pointer}/{key}")));
    }
    let words = ["", "default", "paper", "seq2seq", "tri-lstm", "ext-ed", "counting", "E", "E+S"];
    let odd = json!([null, true, false, [], {}, -1, u32::MAX, u64::MAX, 3e38, -3e38, 1e39, [0]]);
    if let Some(value) = root.pointer_mut(&pointers[at % pointers.len()]) {
        *value = match choice % 4 {
            0 => json!(number % 8),
            1 => json!(number),
            2 => json!(words[usize::from(number) % words.len()]),
            _ => odd[usize::from(number % 12)].clone(),
        };
    }
    root
}
