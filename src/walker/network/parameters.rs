//! Named weights, and the layers made of them.

use std::collections::BTreeMap;

use ndarray::{Array2, ArrayView2, s};
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::compute::{Device, Recorder, Tensor, Weight, Weights};
use crate::store::Matrix;
use crate::{Error, Result};

/// Matrices by name, on the host.
pub(in crate::walker) type Values = BTreeMap<String, Array2<f32>>;

/// What a weight holds before training.
#[derive(Clone, Copy)]
pub(super) enum Init<'a> {
    /// Uniform within ± this.
    Uniform(f32),
    Fill(f32),
    Like(ArrayView2<'a, f32>),
}

/// Puts a network's weights on the device as its layers declare them.
pub(in crate::walker) struct Parameters {
    pub weights: Weights,
    /// What a model file stores.
    pub named: BTreeMap<String, Weight>,
    pub trained: Vec<Weight>,
    given: BTreeMap<String, Matrix>,
    /// The seed of the weights that are not given. Without one, all must be.
    seed: Option<u64>,
}

impl Parameters {
    pub fn new(
        device: &Device,
        given: BTreeMap<String, impl Into<Matrix>>,
        seed: Option<u64>,
    ) -> Self {
        Self {
            weights: Weights::new(device),
            named: BTreeMap::new(),
            trained: Vec::new(),
            given: given.into_iter().map(|(name, matrix)| (name, matrix.into())).collect(),
            seed,
        }
    }

    /// A weight that must be given, and that training leaves alone.
    pub(super) fn frozen(&mut self, name: &str, shape: (usize, usize)) -> Result<Weight> {
        match self.given.remove(name) {
            Some(values) if values.view().dim() == shape => {
                let weight = match values.into_pages() {
                    Ok(pages) => self.weights.adopt(pages, shape),
                    Err(values) => self.weights.add(values.view()),
                };
                weight.inspect(|&weight| _ = self.named.insert(name.to_owned(), weight))
            }
            _ => Err(Error::Shape(format!(
                "the weight {name} must be there, with the shape {shape:?}"
            ))),
        }
    }

    /// A weight to train. If fewer rows are given, as for a vocabulary that has grown, `init` has the rest.
    pub(super) fn trained(
        &mut self,
        name: &str,
        shape: (usize, usize),
        init: Init<'_>,
    ) -> Result<Weight> {
        let Some(seed) = self.seed else {
            return self.frozen(name, shape).inspect(|&weight| self.trained.push(weight));
        };
        // A stream for each name keeps one layer's values apart from which other layers there are.
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(xxh3_64_with_seed(name.as_bytes(), seed));
        let mut values = match init {
            Init::Uniform(bound) => {
                Array2::from_shape_fn(shape, |_| rng.random_range(-bound..=bound))
            }
            Init::Fill(value) => Array2::from_elem(shape, value),
            Init::Like(values) => values.to_owned(),
        };
        if let Some(given) = self.given.remove(name) {
            let given = given.view();
            if given.ncols() != shape.1 || given.nrows() > shape.0 {
                return Err(Error::Shape(format!(
                    "the weight {name} is {:?}, not {shape:?}",
                    given.dim()
                )));
            }
            values.slice_mut(s![..given.nrows(), ..]).assign(&given);
        }
        self.add(name, values.view()).inspect(|&weight| self.trained.push(weight))
    }

    fn add(&mut self, name: &str, values: ArrayView2<'_, f32>) -> Result<Weight> {
        let weight = self.weights.add(values)?;
        self.named.insert(name.to_owned(), weight);
        Ok(weight)
    }

    /// Reads the named weights back from the device.
    pub fn values(&self) -> Result<Values> {
        read_values(&self.weights, &self.named.clone().into_iter().collect::<Vec<_>>())
    }

    pub fn trained_by_name(&self) -> Vec<(String, Weight)> {
        let trained = self.named.iter().filter(|(_, weight)| self.trained.contains(weight));
        trained.map(|(name, &weight)| (name.clone(), weight)).collect()
    }

    /// A layer with a bias of zeros.
    pub(super) fn layer(&mut self, name: &str, inputs: &[usize], width: usize) -> Result<Layer> {
        self.layer_with(name, inputs, width, Some(Init::Fill(0.0)))
    }

    /// A layer whose matrices start by Glorot's rule.
    pub(super) fn layer_with(
        &mut self,
        name: &str,
        inputs: &[usize],
        width: usize,
        bias: Option<Init<'_>>,
    ) -> Result<Layer> {
        let bound = (6.0 / (inputs.iter().sum::<usize>() + width) as f32).sqrt();
        self.layer_from(name, inputs, width, Init::Uniform(bound), bias)
    }

    /// A layer whose output starts as `output`, whatever its input.
    pub(super) fn head(&mut self, name: &str, input: usize, output: &[f32]) -> Result<Layer> {
        let bias = ndarray::aview1(output).insert_axis(ndarray::Axis(0));
        self.layer_from(name, &[input], output.len(), Init::Fill(0.0), Some(Init::Like(bias)))
    }

    fn layer_from(
        &mut self,
        name: &str,
        inputs: &[usize],
        width: usize,
        init: Init<'_>,
        bias: Option<Init<'_>>,
    ) -> Result<Layer> {
        let matrices = (inputs.iter().enumerate())
            .map(|(index, &input)| self.trained(&format!("{name}.{index}"), (input, width), init))
            .collect::<Result<_>>()?;
        let bias =
            bias.map(|init| self.trained(&format!("{name}.bias"), (1, width), init)).transpose()?;
        Ok(Layer { matrices, bias })
    }
}

/// Reads the weights `named` back from the device.
pub(in crate::walker) fn read_values(
    weights: &Weights,
    named: &[(String, Weight)],
) -> Result<Values> {
    named.iter().map(|(name, weight)| Ok((name.clone(), weights.read(*weight)?))).collect()
}

/// Writes those of the weights `named` that `values` has.
pub(in crate::walker) fn write_values(
    weights: &mut Weights,
    named: &[(String, Weight)],
    values: &Values,
) -> Result<()> {
    let mut matrices = named.iter().filter_map(|(name, weight)| Some((*weight, values.get(name)?)));
    matrices.try_for_each(|(weight, matrix)| weights.write(weight, matrix.view()))
}

/// `Σ xᵢ·Wᵢ + b`.
pub(super) struct Layer {
    matrices: Vec<Weight>,
    bias: Option<Weight>,
}

impl Layer {
    /// Inputs that are left off the end count as zeros.
    pub fn apply(&self, r: &Recorder<'_>, inputs: &[Tensor]) -> Tensor {
        let terms: Vec<_> =
            inputs.iter().zip(&self.matrices).map(|(&x, &w)| (x, r.weight(w))).collect();
        r.linear(terms[0], &terms[1..], self.bias.map(|bias| r.weight(bias)))
    }
}
