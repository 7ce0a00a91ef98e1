// The LSTM for any H and any card, in f32: one launch for every step of both directions. The shapes
// are in `lstm.cuh`, and besides
//
//   packed [D, H, H, 4]: the four weights between another unit and a thread's own
//   cells [S, D, H]: the cell, or its gradient, on its way from one step to the next
//
// Sequences do not depend on each other, so a block takes four of them in one direction through
// all their steps, and no grid barrier is needed. A thread owns one hidden unit (and every 128th
// after it) and keeps its 4 gates × 4 sequences in registers. So the cell update needs no exchange,
// and each 16-byte load of weights feeds 16 FMAs.
//
// Threads exchange state through shared memory, 128 units at a time, which works for any H. In
// global memory a thread reads back only what it wrote itself. Weights stream from L2.
#include "lstm.cuh"

constexpr u32 UNITS = 128;
constexpr u32 SEQUENCES = 4;

// A block's sequences. Those past the last have no steps.
struct Tile {
  u32 first, direction, directions, longest = 0;
  u32 begin[SEQUENCES], length[SEQUENCES];

  DEVICE Tile(u32 job, const u32* offsets, u32 sequences, u32 directions)
      : first(job / directions * SEQUENCES), direction(job % directions), directions(directions) {
#pragma unroll
    for (u32 s = 0; s < SEQUENCES; ++s) {
      begin[s] = offsets[min(first + s, sequences)];
      length[s] = offsets[min(first + s + 1, sequences)] - begin[s];
      longest = max(longest, length[s]);
    }
  }

  DEVICE u32 token(u32 s, u32 step) const {
    return begin[s] + (direction == 0 ? step : length[s] - 1 - step);
  }

  // The index over the axes [N, D] of a step, and over [S, D] of a sequence.
  DEVICE u32 row(u32 s, u32 step) const { return token(s, step) * directions + direction; }
  DEVICE u32 state_row(u32 s) const { return (first + s) * directions + direction; }
};

// One value for each sequence, read from shared memory as a single 16-byte broadcast.
using Across = Vector<SEQUENCES>;

// A thread for each element: the copy is made once, and read at every step by every block.
KERNEL(THREADS) lstm_pack(In<float> recurrent, Out<float> packed, u32 hidden, u32 directions,
                          u32 backward) {
  for (u32 i : thread_items(directions * hidden * hidden * GATES)) {
    const u32 own = i / GATES % hidden, line = i / GATES / hidden;
    packed[i] = weight_between(recurrent, hidden, line / hidden, own, line % hidden, i % GATES, backward);
  }
}

KERNEL(UNITS) lstm(In<float> inputs, In<u32> ids, In<u32> offsets, In<Vector<GATES>> packed,
                   Out<float> out, Out<float> saved, Out<float> cells, Count sequences,
                   Count input_rows, u32 hidden, u32 directions) {
  __shared__ Across staged[UNITS];

  for (u32 job : block_jobs(ceil_div(*sequences, SEQUENCES) * directions)) {
    const Tile tile(job, offsets, *sequences, directions);
    for (u32 step = 0; step < tile.longest; ++step) {
      for (u32 units = 0; units < hidden; units += UNITS) {
        const u32 unit = units + threadIdx.x;

        Across gates[GATES] = {};
#pragma unroll
        for (u32 s = 0; s < SEQUENCES; ++s) {
          const u32 id = unit < hidden && step < tile.length[s] ? ids[tile.token(s, step)] : NONE;
          if (id >= *input_rows) continue;
          const float* x = inputs + (id * directions + tile.direction) * GATES * hidden + unit;
#pragma unroll
          for (u32 gate = 0; gate < GATES; ++gate) gates[gate].at[s] = x[gate * hidden];
        }

        // gates += h · recurrent. The first step's h is zero.
        for (u32 slab = 0; step > 0 && slab < hidden; slab += UNITS) {
          const u32 mine = slab + threadIdx.x;
          Across h = {};
#pragma unroll
          for (u32 s = 0; s < SEQUENCES; ++s) {
            if (mine >= hidden || step >= tile.length[s]) continue;
            h.at[s] = out[tile.row(s, step - 1) * hidden + mine];
          }
          staged[threadIdx.x] = h;
          __syncthreads();
          const u32 depth = unit < hidden ? min(UNITS, hidden - slab) : 0;
          const u32 at = (tile.direction * hidden + slab) * hidden + unit;
#pragma unroll 8
          for (u32 k = 0; k < depth; ++k) {
            const Vector<GATES> weights = packed[at + k * hidden];
            h = staged[k];
#pragma unroll
            for (u32 gate = 0; gate < GATES; ++gate) gates[gate].add(h, weights.at[gate]);
          }
          __syncthreads();
        }

#pragma unroll
        for (u32 s = 0; s < SEQUENCES; ++s) {
          if (unit >= hidden || step >= tile.length[s]) continue;
          const float z[GATES] = {gates[0].at[s], gates[1].at[s], gates[2].at[s], gates[3].at[s]};
          float& carried = cells[tile.state_row(s) * hidden + unit];
          const Cell cell = Cell::after(z, step > 0 ? carried : 0.0f);
          carried = cell.at[CELL];
          const u32 row = tile.row(s, step);
          out[row * hidden + unit] = cell.state();
          if (!saved) continue;
#pragma unroll
          for (u32 part = 0; part < SAVED; ++part) saved[(row * SAVED + part) * hidden + unit] = cell.at[part];
        }
      }
    }
  }
}

// Backpropagation through time, mapped like `lstm`.
KERNEL(UNITS) lstm_grad(In<u32> offsets, In<Vector<GATES>> packed, In<float> saved,
                        In<float> d_out, Out<float> d_gates, Out<float> previous, Out<float> cells,
                        Count sequences, u32 hidden, u32 directions) {
  __shared__ Across staged[GATES][UNITS];

  for (u32 job : block_jobs(ceil_div(*sequences, SEQUENCES) * directions)) {
    const Tile tile(job, offsets, *sequences, directions);
    for (u32 step = tile.longest; step-- > 0;) {
      for (u32 units = 0; units < hidden; units += UNITS) {
        const u32 unit = units + threadIdx.x;

        // d_h = the next step's d_gates · recurrentᵀ.
        Across d_h = {};
        for (u32 slab = 0; step + 1 < tile.longest && slab < hidden; slab += UNITS) {
          const u32 mine = slab + threadIdx.x;
#pragma unroll
          for (u32 gate = 0; gate < GATES; ++gate) {
            Across d_gate = {};
#pragma unroll
            for (u32 s = 0; s < SEQUENCES; ++s) {
              if (mine >= hidden || step + 1 >= tile.length[s]) continue;
              d_gate.at[s] = d_gates[(tile.row(s, step + 1) * GATES + gate) * hidden + mine];
            }
            staged[gate][threadIdx.x] = d_gate;
          }
          __syncthreads();
          const u32 depth = unit < hidden ? min(UNITS, hidden - slab) : 0;
          const u32 at = (tile.direction * hidden + slab) * hidden + unit;
#pragma unroll 8
          for (u32 k = 0; k < depth; ++k) {
            const Vector<GATES> weights = packed[at + k * hidden];
#pragma unroll
            for (u32 gate = 0; gate < GATES; ++gate) d_h.add(staged[gate][k], weights.at[gate]);
          }
          __syncthreads();
        }

#pragma unroll
        for (u32 s = 0; s < SEQUENCES; ++s) {
          if (unit >= hidden || step >= tile.length[s]) continue;
          const auto recall = [&](u32 when) {
            Cell cell;
#pragma unroll
            for (u32 part = 0; part < SAVED; ++part) {
              cell.at[part] = saved[(tile.row(s, when) * SAVED + part) * hidden + unit];
            }
            return cell;
          };
          const u32 row = tile.row(s, step);
          const Cell before = step > 0 ? recall(step - 1) : Cell{};
          if (previous) previous[row * hidden + unit] = before.state();

          float& carried = cells[tile.state_row(s) * hidden + unit];
          float d_c = step + 1 < tile.length[s] ? carried : 0.0f, d_z[GATES];
          recall(step).differentiate(before.at[CELL], d_h.at[s] + d_out[row * hidden + unit], d_c, d_z);
          carried = d_c;
#pragma unroll
          for (u32 gate = 0; gate < GATES; ++gate) d_gates[(row * GATES + gate) * hidden + unit] = d_z[gate];
        }
      }
    }
  }
}
