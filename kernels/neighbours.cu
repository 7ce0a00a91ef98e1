// Integer work on a CSR graph: listing the neighbour sets of a batch of nodes, and searching them.
//
//   ids [segments]    starts [start_rows]    offsets [segments + 1]    owners, items [rows]
//
// Expanding is a prefix sum of degrees, a thread for each node, and then a thread for each edge, so
// a hub costs no more than as many edges of small nodes.
#include "scan.cuh"

DEVICE u32 degree(const u32* ids, u32 segments, u32 segment, const u32* starts, u32 start_rows) {
  const u32 id = segment < segments ? ids[segment] : NONE;
  if (id >= start_rows || id + 1 == start_rows) return 0;
  return max(starts[id + 1], starts[id]) - starts[id];
}

// The edges of each tile of 256 nodes. A block for each tile.
KERNEL(THREADS) expand_tiles(In<u32> ids, In<u32> starts, Out<u32> tile_totals, Count segments,
                             Count start_rows) {
  for (u32 tile : block_jobs(ceil_div(*segments, THREADS))) {
    const u32 segment = tile * THREADS + threadIdx.x;
    const u32 total = block_scan(degree(ids, *segments, segment, starts, *start_rows)).total;
    if (threadIdx.x == 0) tile_totals[tile] = total;
  }
}

// A block for each tile. Each adds up the tiles' totals for itself, so all agree on an overflow
// without waiting for one another. `tile_totals` is null if there is room for only one tile.
KERNEL(THREADS) expand_offsets(In<u32> ids, In<u32> starts, In<u32> tile_totals, Out<u32> offsets,
                               Count segments, Count start_rows, Out<u32> rows, Out<u32> overflow,
                               Out<u32> overflow_capacity, u32 capacity) {
  const u32 tiles = ceil_div(*segments, THREADS);
  for (u32 tile : block_jobs(max(tiles, 1u))) {
    const u32 segment = tile * THREADS + threadIdx.x;
    const Scan scan = block_scan(degree(ids, *segments, segment, starts, *start_rows));
    const u32 before = tile > 0 ? block_total(tile_totals, tile) : 0;
    const u32 total = tiles > 1 ? block_total(tile_totals, tiles) : scan.total;
    const bool fits = total <= capacity;
    if (segment < *segments) offsets[segment + 1] = fits ? before + scan.inclusive : 0;
    if (segment == 0) {
      offsets[0] = 0;
      set_row_count(total, capacity, rows, overflow, overflow_capacity);
    }
  }
}

// A thread for each edge. A warp's searches mostly take one path, so their loads are broadcasts.
KERNEL(THREADS) expand_items(In<u32> ids, In<u32> starts, In<u32> offsets, Out<u32> owners,
                             Out<u32> items, Count segments, Count rows) {
  for (u32 item : thread_items(*rows)) {
    const u32 segment = segment_of(offsets, *segments, item);
    owners[item] = segment;
    items[item] = starts[ids[segment]] + (item - offsets[segment]);
  }
}

// keys, ids, out [rows]. A thread for each key bisects the list of `table` that its id names.
// Without `ids` and `offsets` there is one list, whose length is `segments`.
KERNEL(THREADS) find(In<u32> keys, In<u32> ids, In<u32> offsets, In<u32> table, Out<u32> out,
                     Count segments, Count rows) {
  for (u32 item : thread_items(*rows)) {
    const u32 key = keys[item], list = ids ? ids[item] : NONE;
    u32 low = 0, high = ids ? 0 : *segments, found = NONE;
    if (list < *segments) low = offsets[list], high = offsets[list + 1];
    while (low < high) {
      const u32 middle = (low + high) / 2, value = table[middle];
      if (value == key) found = middle;
      if (value < key) low = middle + 1;
      else high = middle;
    }
    out[item] = found;
  }
}

// out[rows, cols] = table[ids]. A thread for each word.
KERNEL(THREADS) gather_ids(In<u32> table, In<u32> ids, Out<u32> out, Count rows, Count table_rows,
                           u32 cols) {
  for (u32 i : thread_items(*rows * cols)) {
    const u32 id = id_at(ids, i / cols);
    out[i] = id < *table_rows ? table[id * cols + i % cols] : NONE;
  }
}
