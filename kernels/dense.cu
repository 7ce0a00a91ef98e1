// Ops on the rows of a matrix x[rows, cols].
//
// Those that reduce a row give it a team of `lanes` threads, which meet by shuffles alone. The
// second pass over a row finds it in L1. The others take a thread for each element.
#include "common.cuh"

KERNEL(THREADS) copy_columns(In<float> x, Out<float> out, Count rows, u32 width, u32 cols,
                             u32 start, u32 out_cols, u32 out_start) {
  for (u32 i : thread_items(*rows * width)) {
    const u32 row = i / width, col = i % width;
    out[row * out_cols + out_start + col] = x[row * cols + start + col];
  }
}

KERNEL(THREADS) unit_rows(In<float> x, Out<float> out, Count rows, u32 cols, u32 lanes,
                          float epsilon) {
  const Team team(lanes);
  for (u32 row : team.jobs(*rows)) {
    const u32 at = row * cols;
    const float scale = rsqrtf(team.dot(x + at, x + at, cols) + epsilon);
    for (u32 col : team.share(cols)) out[at + col] = scale * x[at + col];
  }
}

KERNEL(THREADS) unit_rows_grad(In<float> x, In<float> d_out, Out<float> d_x, Count rows, u32 cols,
                               u32 lanes, float epsilon) {
  const Team team(lanes);
  for (u32 row : team.jobs(*rows)) {
    const u32 at = row * cols;
    const float scale = rsqrtf(team.dot(x + at, x + at, cols) + epsilon);
    const float along = scale * scale * team.dot(x + at, d_out + at, cols);
    for (u32 col : team.share(cols)) d_x[at + col] = scale * (d_out[at + col] - along * x[at + col]);
  }
}

KERNEL(THREADS) log_sum_exp(In<float> x, Out<float> out, Count rows, u32 cols, u32 lanes) {
  const Team team(lanes);
  for (u32 row : team.jobs(*rows)) {
    const float* values = x + row * cols;
    float peak = LOWEST, sum = 0.0f;
    for (u32 col : team.share(cols)) peak = fmaxf(peak, values[col]);
    peak = team.maximum(peak);
    for (u32 col : team.share(cols)) sum += expf(values[col] - peak);
    sum = team.sum(sum);
    if (team.lane == 0) out[row] = peak + logf(sum);
  }
}

KERNEL(THREADS) log_sum_exp_grad(In<float> x, In<float> out, In<float> d_out, Out<float> d_x,
                                 Count rows, u32 cols) {
  for (u32 i : thread_items(*rows * cols)) d_x[i] = d_out[i / cols] * expf(x[i] - out[i / cols]);
}
