// One Adagrad or AdamW step, in place.
//
//   gradient [rows, cols]    ids [rows], optional    weight, squares, momentum [any, cols]
//
// A thread for each element of the gradient. The ids are distinct, so no two threads meet.
// `momentum` is null for Adagrad.
#include "common.cuh"

KERNEL(THREADS) update(Out<float> weight, In<float> gradient, In<u32> ids, Out<float> squares,
                       Out<float> momentum, In<float> schedule, Count overflow, Count rows,
                       u32 cols, float beta1, float beta2, float epsilon) {
  if (*overflow != 0) return;
  const float rate = schedule[0], shrink = schedule[1];
  const float unbias_momentum = schedule[2], unbias_squares = schedule[3];
  for (u32 i : thread_items(*rows * cols)) {
    const u32 at = ids ? ids[i / cols] * cols + i % cols : i;
    const float g = gradient[i];
    const float s = momentum ? beta2 * squares[at] + (1.0f - beta2) * g * g : squares[at] + g * g;
    const float m = momentum ? beta1 * momentum[at] + (1.0f - beta1) * g : g;
    squares[at] = s;
    if (momentum) momentum[at] = m;
    const float step = m * unbias_momentum / (sqrtf(s * unbias_squares) + epsilon);
    weight[at] = weight[at] * shrink - rate * step;
  }
}
