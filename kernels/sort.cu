// Deduplicating and sorting ids.
//
//   ids, keys, order [rows]    distinct [groups]    offsets [groups + 1]
//
// Deduplication sets a bit for each id in `bitmap[..word_count]`. After those words comes one for each
// tile of 256 words, which counts the tile's bits, so that the tiles are listed in parallel.
//
// The sort is a stable merge sort. Tiles of 256 ids are sorted by counting, and each later launch merges
// 16 runs: an id's new position is the sum of its ranks in all 16. No block waits for another.
#include "scan.cuh"

constexpr u32 MERGE_WAYS = 16;

KERNEL(THREADS) clear_bitmap(Out<u32> bitmap, u32 length) {
  for (u32 i : thread_items(length)) bitmap[i] = 0;
}

KERNEL(THREADS) mark_ids(In<u32> ids, u32* bitmap, Count rows, u32 id_limit, u32 word_count) {
  for (u32 item : thread_items(*rows)) {
    const u32 id = ids[item];
    if (id >= id_limit) continue;
    const u32 word = id / 32, bit = 1u << id % 32;
    const bool is_new = (atomicOr(&bitmap[word], bit) & bit) == 0;
    if (is_new) atomicAdd(&bitmap[word_count + word / THREADS], 1u);
  }
}

// A block for each tile, and a thread for each word.
KERNEL(THREADS) list_marked_ids(In<u32> bitmap, Out<u32> distinct, Out<u32> rows, u32 word_count) {
  const u32 tile_count = max(ceil_div(word_count, THREADS), 1u);
  for (u32 tile : block_jobs(tile_count)) {
    const u32 word = tile * THREADS + threadIdx.x;
    u32 bits = word < word_count ? bitmap[word] : 0;
    const u32 tile_offset = block_total(bitmap + word_count, tile);
    const u32 end = tile_offset + block_scan(__popc(bits)).inclusive;
    for (; bits != 0; bits &= bits - 1) distinct[end - __popc(bits)] = 32 * word + __ffs(bits) - 1;
    if (word + 1 == tile_count * THREADS) *rows = end;
  }
}

// A block for each tile. Ids from `bound` on all get the key `bound`.
KERNEL(THREADS) sort_tiles(In<u32> ids, Out<u32> out_keys, Out<u32> out_order, Count rows,
                           Count bound) {
  __shared__ u32 tile_keys[THREADS];
  for (u32 tile : block_jobs(ceil_div(*rows, THREADS))) {
    const u32 first = tile * THREADS, position = first + threadIdx.x;
    const u32 key = position < *rows ? min(ids[position], *bound) : NONE;
    tile_keys[threadIdx.x] = key;
    __syncthreads();
    if (key != NONE) {
      u32 rank = 0;
#pragma unroll 16
      for (u32 other = 0; other < THREADS; ++other) {
        rank += tile_keys[other] < key + (other < threadIdx.x);
      }
      out_keys[first + rank] = key;
      out_order[first + rank] = position;
    }
    __syncthreads();
  }
}

// Sixteen lanes for each id, of which each searches one run. The last launch has `offsets` in place of
// `out_keys`, and also takes sixteen lanes for each offset, which count the ids below its group's.
KERNEL(THREADS) merge_runs(In<u32> keys, In<u32> order, In<u32> distinct, Out<u32> out_keys,
                           Out<u32> out_order, Out<u32> offsets, Count rows, Count groups,
                           Count bound, u32 run_length) {
  const Team team(MERGE_WAYS);
  const u32 id_count = *rows;
  for (u32 item : team.jobs(offsets ? id_count + *groups + 1 : id_count)) {
    const bool is_id = item < id_count;
    const u32 group = item - id_count;
    const u32 key = is_id ? keys[item] : group < *groups ? id_at(distinct, group) : *bound;
    const u32 first = is_id ? item / run_length / MERGE_WAYS * MERGE_WAYS * run_length : 0;
    const u32 begin = min(first + team.lane * run_length, id_count);
    const u32 end = min(begin + run_length, id_count);
    // Equal keys of earlier runs come first.
    const bool is_earlier_run = is_id && end <= item;
    const bool is_own_run = begin <= item && item < end;
    const u32 rank = (is_own_run ? item : first_from(keys, begin, end, key + is_earlier_run)) - begin;
    const u32 position = first + team.sum(rank);
    if (team.lane != 0) continue;
    if (is_id) out_order[position] = order[item];
    else offsets[group] = position;
    if (out_keys) out_keys[position] = key;
  }
}
