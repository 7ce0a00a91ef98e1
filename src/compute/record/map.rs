//! Recording elementwise ops.

use crate::compute::ops::{Dropout, Function, Map, Op, get_threshold};
use crate::compute::{Recorder, Tensor};

impl Recorder<'_> {
    fn map(&self, function: Function, inputs: &[Tensor]) -> Tensor {
        let mut tape = self.tape.borrow_mut();
        let out = tape.like(inputs[0]);
        let fit = inputs.iter().all(|x| x.same_shape(out));
        tape.require(fit, || format!("the inputs of {function:?} must have one shape"));
        tape.push(Op::Map(Map { function, inputs: inputs.to_vec(), out }));
        out
    }

    /// `a + b`.
    pub fn add(&self, a: Tensor, b: Tensor) -> Tensor {
        self.map(Function::Add, &[a, b])
    }

    /// `a ⊙ b`.
    pub fn mul(&self, a: Tensor, b: Tensor) -> Tensor {
        self.map(Function::Mul, &[a, b])
    }

    /// `factor · x`.
    pub fn scale(&self, x: Tensor, factor: f32) -> Tensor {
        self.map(Function::Scale { factor, gradient_factor: factor }, &[x])
    }

    /// `x` itself, with its gradient multiplied by `factor`. A negative one is gradient reversal.
    pub fn scale_gradient(&self, x: Tensor, factor: f32) -> Tensor {
        self.map(Function::Scale { factor: 1.0, gradient_factor: factor }, &[x])
    }

    /// `tanh(x)`.
    pub fn tanh(&self, x: Tensor) -> Tensor {
        self.map(Function::Tanh, &[x])
    }

    /// `σ(x) = 1 / (1 + exp(−x))`.
    pub fn sigmoid(&self, x: Tensor) -> Tensor {
        self.map(Function::Sigmoid, &[x])
    }

    /// `max(x, 0)`.
    pub fn relu(&self, x: Tensor) -> Tensor {
        self.map(Function::Relu, &[x])
    }

    /// `ln(1 + x)`, for `x` above −1.
    pub fn log1p(&self, x: Tensor) -> Tensor {
        self.map(Function::Log1p, &[x])
    }

    /// `1 / x`.
    pub fn reciprocal(&self, x: Tensor) -> Tensor {
        self.map(Function::Reciprocal, &[x])
    }

    /// The state of an LSTM cell whose input and forget gates are coupled:
    /// `(1 − σ(gate)) ⊙ previous + σ(gate) ⊙ tanh(candidate)`.
    pub fn cell_state(&self, gate: Tensor, candidate: Tensor, previous: Tensor) -> Tensor {
        self.map(Function::CellState, &[gate, candidate, previous])
    }

    /// The output of an LSTM cell: `σ(gate) ⊙ tanh(state)`.
    pub fn cell_output(&self, gate: Tensor, state: Tensor) -> Tensor {
        self.map(Function::CellOutput, &[gate, state])
    }

    /// Zeroes each value with probability `rate`, and scales up the rest to keep the mean.
    /// [`Program::set_seed`](crate::compute::Program::set_seed) chooses which.
    pub fn dropout(&self, x: Tensor, rate: f32) -> Tensor {
        let mut tape = self.tape.borrow_mut();
        tape.require((0.0..1.0).contains(&rate), || {
            format!("dropout {rate} is not from 0 to below 1")
        });
        if rate == 0.0 {
            return x;
        }
        let (seed, stream) = tape.add_random_stream();
        let threshold = get_threshold(rate);
        let out = tape.like(x);
        tape.push(Op::Dropout(Dropout {
            x,
            seed,
            out,
            stream,
            threshold,
            scale: 1.0 / (1.0 - rate),
        }));
        out
    }
}
