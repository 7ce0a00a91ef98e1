// Elementwise ops. Every tensor is [rows, cols].
//
// A thread for each element, so that neighbours read neighbouring words. These kernels are bound by
// memory or by their launch, so one kernel serves all functions: the switch is uniform and free.
#include "common.cuh"

// As numbered by `function_code` on the host.
enum Function : u32 { ADD, MUL, SCALE, TANH, SIGMOID, RELU, CELL_STATE, CELL_OUTPUT, LOG1P, RECIPROCAL };

DEVICE float apply(u32 function, float factor, float a, float b, float c) {
  switch (function) {
    case ADD: return a + b;
    case MUL: return a * b;
    case SCALE: return factor * a;
    case TANH: return tanhf(a);
    case SIGMOID: return sigmoid(a);
    case RELU: return a < 0.0f ? 0.0f : a;
    case CELL_STATE: return (1.0f - sigmoid(a)) * c + sigmoid(a) * tanhf(b);
    case LOG1P: return log1pf(a);
    case RECIPROCAL: return 1.0f / a;
    default: return sigmoid(a) * tanhf(b);
  }
}

struct Slopes {
  float a, b, c;
};

DEVICE Slopes slopes(u32 function, float factor, float a, float b, float c) {
  switch (function) {
    case ADD: return {1.0f, 1.0f, 0.0f};
    case MUL: return {b, a, 0.0f};
    case SCALE: return {factor, 0.0f, 0.0f};
    case TANH: return {1.0f - tanhf(a) * tanhf(a), 0.0f, 0.0f};
    case RELU: return {a > 0.0f ? 1.0f : 0.0f, 0.0f, 0.0f};
    case LOG1P: return {1.0f / (1.0f + a), 0.0f, 0.0f};
    case RECIPROCAL: return {-1.0f / (a * a), 0.0f, 0.0f};
  }
  const float gate = sigmoid(a), d_gate = gate * (1.0f - gate), t = tanhf(b);
  switch (function) {
    case SIGMOID: return {d_gate, 0.0f, 0.0f};
    case CELL_STATE: return {d_gate * (t - c), gate * (1.0f - t * t), 1.0f - gate};
    default: return {d_gate * t, gate * (1.0f - t * t), 0.0f};
  }
}

KERNEL(THREADS) map(In<float> a, In<float> b, In<float> c, Out<float> out, Count rows, u32 cols,
                    u32 function, float factor) {
  for (u32 i : thread_items(*rows * cols)) {
    out[i] = apply(function, factor, a[i], b ? b[i] : 0.0f, c ? c[i] : 0.0f);
  }
}

KERNEL(THREADS) map_grad(In<float> a, In<float> b, In<float> c, In<float> d_out, Out<float> d_a,
                         Out<float> d_b, Out<float> d_c, Count rows, u32 cols, u32 function,
                         float factor) {
  for (u32 i : thread_items(*rows * cols)) {
    const Slopes slope = slopes(function, factor, a[i], b ? b[i] : 0.0f, c ? c[i] : 0.0f);
    const float upstream = d_out[i];
    if (d_a) d_a[i] = upstream * slope.a;
    if (d_b) d_b[i] = upstream * slope.b;
    if (d_c) d_c[i] = upstream * slope.c;
  }
}

// The mask is a hash of the element's position, so the backward pass recomputes it.
KERNEL(THREADS) dropout(In<float> a, In<u32> seed, Out<float> out, Count rows, u32 cols, u32 stream,
                        u32 threshold, float factor) {
  const u32 key = mix(*seed ^ mix(stream));
  for (u32 i : thread_items(*rows * cols)) {
    out[i] = mix(key + i) >= threshold ? a[i] * factor : 0.0f;
  }
}
