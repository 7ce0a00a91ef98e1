// Sums by key within segments. A thread for each item, whatever the segments' sizes.
//
//   keys, owners, lists, slots [rows]    offsets [segments + 1]    table [2 · rows] slots
//   weights [list_rows]    routes [list_rows, 2]    totals, sums [capacity, cols]
//
// Each segment has an open-addressed hash table with two slots for each of its items. The thread that
// inserts a key takes the next row from `counter`, so the order of the rows varies, but no sum does:
// `totals` is in 32.32 fixed point, and integer atomics give the same bits in any order.
#include "common.cuh"

// An empty slot has NONE for both.
struct alignas(8) Slot {
  u32 key, row;
};

// The slots of one segment.
struct SlotRange {
  u32 begin, end;

  DEVICE SlotRange(const u32* offsets, u32 segment)
      : begin(2 * offsets[segment]), end(2 * offsets[segment + 1]) {}

  DEVICE u32 first_probe(u32 key) const { return begin + mix(key) % (end - begin); }
  DEVICE u32 next_probe(u32 slot) const { return slot + 1 < end ? slot + 1 : begin; }
};

// The two slots of an item are one store.
KERNEL(THREADS) clear_slots(Out<uint4> table, Out<u32> counter, Count rows) {
  if (blockIdx.x == 0 && threadIdx.x == 0) *counter = 0;
  for (u32 item : thread_items(*rows)) table[item] = {NONE, NONE, NONE, NONE};
}

// Writes the slot of each item's key, and zeroes the totals of each new row.
KERNEL(THREADS) insert_keys(In<u32> keys, In<u32> offsets, In<u32> owners, Slot* table,
                            Out<u32> slots, Out<float> totals, u32* counter, Count rows,
                            u32 capacity, u32 cols) {
  for (u32 item : thread_items(*rows)) {
    const u32 key = keys[item];
    slots[item] = NONE;
    if (key == NONE) continue;
    const SlotRange range(offsets, owners[item]);
    u32 slot = range.first_probe(key), previous_key;
    while ((previous_key = atomicCAS(&table[slot].key, NONE, key)) != NONE && previous_key != key) {
      slot = range.next_probe(slot);
    }
    slots[item] = slot;
    if (previous_key == key) continue;
    const u32 row = atomicAdd(counter, 1u);
    if (row >= capacity) continue;
    table[slot].row = row;
    by_vectors(2 * cols, [&](auto zero) {
      for (u32 word = 0; word < 2 * cols; word += zero.SIZE) zero.store(totals + (2 * row * cols + word));
    });
  }
}

KERNEL(THREADS) add_weights(In<u32> lists, In<float> weights, In<uint2> routes, In<Slot> table,
                            In<u32> slots, u64* totals, Count rows, Count list_rows, u32 cols) {
  for (u32 item : thread_items(*rows)) {
    const u32 list = lists[item];
    if (slots[item] == NONE || list >= *list_rows) continue;
    const Slot slot = table[slots[item]];
    const u32 column = routes[list].x, skipped_key = routes[list].y;
    if (slot.row == NONE || slot.key == skipped_key || column >= cols) continue;
    atomicAdd(&totals[slot.row * cols + column], static_cast<u64>(rintf(weights[list] * FIXED_ONE)));
  }
}

// A thread for each sum.
KERNEL(THREADS) finish_sums(In<u64> totals, In<u32> counter, Out<float> sums, Out<u32> rows,
                            Out<u32> overflow, Out<u32> overflow_capacity, u32 capacity, u32 cols) {
  const u32 row_count = *counter <= capacity ? *counter : 0;
  if (blockIdx.x == 0 && threadIdx.x == 0) {
    set_row_count(*counter, capacity, rows, overflow, overflow_capacity);
  }
  for (u32 i : thread_items(row_count * cols)) sums[i] = static_cast<float>(totals[i]) / FIXED_ONE;
}

// keys, owners, out [rows]. A thread for each key probes the table of the segment `owners` names.
KERNEL(THREADS) find_key(In<u32> keys, In<u32> owners, In<u32> offsets, In<Slot> table,
                         Out<u32> out, Count segments, Count rows) {
  for (u32 item : thread_items(*rows)) {
    const u32 key = keys[item], segment = owners[item];
    Slot slot = {NONE, NONE};
    if (segment < *segments && offsets[segment] < offsets[segment + 1]) {
      const SlotRange range(offsets, segment);
      for (u32 index = range.first_probe(key);; index = range.next_probe(index)) {
        slot = table[index];
        if (slot.key == key || slot.key == NONE) break;
      }
    }
    out[item] = slot.row;
  }
}
