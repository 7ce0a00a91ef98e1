// Random ids. A thread for each element, whose draw is a hash of its position.
//
//   ranges [rows, range_cols]    range_indices [cols]    values [value_rows], optional
//   ids, replacements, out [rows, cols]
#include "common.cuh"

KERNEL(THREADS) sample_ids(In<u32> ranges, In<u32> range_indices, In<u32> values, In<u32> seed,
                           Out<u32> out, Count rows, Count value_rows, u32 cols, u32 range_cols,
                           u32 stream) {
  const u32 key = mix(*seed ^ mix(stream));
  for (u32 i : thread_items(*rows * cols)) {
    const u32* range = ranges + i / cols * range_cols + 2 * range_indices[i % cols];
    const u32 start = range[0], end = range[1];
    const u32 position = start < end ? start + mix(key + i) % (end - start) : NONE;
    out[i] = !values ? position : position < *value_rows ? values[position] : NONE;
  }
}

KERNEL(THREADS) replace_ids(In<u32> ids, In<u32> replacements, In<u32> seed, Out<u32> out,
                            Count rows, u32 cols, u32 stream, u32 threshold) {
  const u32 key = mix(*seed ^ mix(stream));
  for (u32 i : thread_items(*rows * cols)) {
    out[i] = mix(key + i) >= threshold ? ids[i] : replacements[i];
  }
}
