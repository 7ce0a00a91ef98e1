// The LSTM's cell, which the general and the resident kernels share.
//
//   N tokens, S sequences, H hidden units, D directions; gates in the order i, f, g, o
//   inputs [any, D, 4, H]     recurrent [D, H, 4, H]
//   out, d_out, previous [N, D, H]     saved [N, D, 5, H]     d_gates [N, D, 4, H]
//
// Going backwards, a kernel also writes the state that each step started from, so that the weights'
// gradient is one product, previousᵀ · d_gates, over all the tokens.
#pragma once

#include "common.cuh"

constexpr u32 GATES = 4;
enum Saved : u32 { INPUT, FORGET, CANDIDATE, OUTPUT, CELL, SAVED };

// The weight that joins a unit that a thread owns to another. Forwards the other unit feeds this
// one's gate, and backwards this one fed the other's.
DEVICE float weight_between(const float* recurrent, u32 hidden, u32 direction, u32 own, u32 other,
                            u32 gate, bool backward) {
  const u32 from = backward ? own : other, to = backward ? other : own;
  return recurrent[((direction * hidden + from) * GATES + gate) * hidden + to];
}

// One unit at one step: its gates, after their nonlinearities, and its cell.
struct Cell {
  float at[SAVED];

  DEVICE static Cell after(const float (&z)[GATES], float c_before) {
    const float i = sigmoid(z[INPUT]), f = sigmoid(z[FORGET]), g = tanhf(z[CANDIDATE]);
    return {{i, f, g, sigmoid(z[OUTPUT]), f * c_before + i * g}};
  }

  DEVICE float state() const { return at[OUTPUT] * tanhf(at[CELL]); }

  // Gives the gradient of `z`, and turns `d_c` from that of this step's cell to that of the last's.
  DEVICE void differentiate(float c_before, float d_state, float& d_c, float (&d_z)[GATES]) const {
    const float i = at[INPUT], f = at[FORGET], g = at[CANDIDATE], o = at[OUTPUT], t = tanhf(at[CELL]);
    d_c += d_state * o * (1.0f - t * t);
    d_z[INPUT] = d_c * g * i * (1.0f - i);
    d_z[FORGET] = d_c * c_before * f * (1.0f - f);
    d_z[CANDIDATE] = d_c * i * (1.0f - g * g);
    d_z[OUTPUT] = d_state * t * o * (1.0f - o);
    d_c *= f;
  }
};
