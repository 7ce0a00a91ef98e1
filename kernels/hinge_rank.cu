// The hinge rank loss and its slope, in one pass over the gathered rows.
//
//   queries, slopes [rows, cols]    table [table_rows, cols]
//   gold, loss [rows]               negatives [rows, per_query]
//
// A block for each query. The rows are scattered, so latency is the cost: 32 teams of 8 lanes fetch
// and score 32 negatives at once, a cache line with each load. Then a thread for each column adds
// up the rows that broke their margin, which are still in L1.
#include "common.cuh"

constexpr u32 LANES = 8;
constexpr u32 TEAMS = THREADS / LANES;

KERNEL(THREADS) hinge_rank(In<float> queries, In<float> table, In<u32> gold, In<u32> negatives,
                           Out<float> loss, Out<float> slopes, Count rows, Count table_rows,
                           u32 cols, u32 per_query) {
  __shared__ float terms[TEAMS];
  // The negatives whose terms count, or NONE.
  __shared__ u32 violators[TEAMS];
  const Team team(LANES);
  const u32 slot = threadIdx.x / LANES, known = *table_rows;

  for (u32 row : block_jobs(*rows)) {
    const u32 gold_id = gold[row];
    const float* q = queries + row * cols;
    const float* y = table + (gold_id < known ? gold_id * cols : 0);
    float total = 0.0f;

    for (u32 first = 0; first < per_query; first += TEAMS) {
      const u32 id = first + slot < per_query ? negatives[row * per_query + first + slot] : NONE;
      float term = 0.0f;
      if (gold_id < known && id < known && id != gold_id) {
        const float* n = table + id * cols;
        by_vectors(cols, [&](auto zero) {
          for (u32 vector : team.share(cols / zero.SIZE)) {
            const u32 col = vector * zero.SIZE;
            const auto ns = zero.load(n + col), ys = zero.load(y + col), qs = zero.load(q + col);
            for (u32 i = 0; i < zero.SIZE; ++i) term += ns.at[i] * ys.at[i] - qs.at[i] * (ys.at[i] - ns.at[i]);
          }
        });
        term = team.sum(term);
      }
      if (team.lane == 0) {
        // Written so that NaN reaches the loss, where training notices it.
        terms[slot] = term < 0.0f ? 0.0f : term;
        violators[slot] = term > 0.0f ? id : NONE;
      }
      __syncthreads();

      const u32 scored = min(TEAMS, per_query - first);
      if (threadIdx.x == 0) {
        for (u32 i = 0; i < scored; ++i) total += terms[i];
      }
      for (u32 col : block_share(slopes ? cols : 0)) {
        float slope = 0.0f;
        for (u32 i = 0; i < scored; ++i) {
          if (violators[i] != NONE) slope += table[violators[i] * cols + col] - y[col];
        }
        store(&slopes[row * cols + col], slope, first > 0);
      }
      __syncthreads();
    }
    if (threadIdx.x == 0) loss[row] = total;
  }
}
