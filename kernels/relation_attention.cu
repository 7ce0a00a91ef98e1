// Attention over ragged sets: score the items, normalise within each segment, and pool.
//
//   table [table_rows, cols]    ids, weights, order, scores [items]    offsets [segments + 1]
//
// A segment may be empty or hold 200,000 items, so work is split by items: see `Span`. Vectors are
// read where they lie in their table, and nothing is padded to the longest segment.
#include "common.cuh"

// The weighted rows that items name. A thread reads one vector of each, from column `col`.
struct Items {
  const float* table;
  const u32* ids;
  const float* weights;
  const u32* order;
  u32 table_rows, cols;

  // Unrolled, so that the chains order → ids → table of several items are in flight together.
  template <u32 N> DEVICE void add_to(Vector<N>& sum, u32 col, u32 begin, u32 end) const {
#pragma unroll 4
    for (u32 at = begin; at < end; ++at) {
      const u32 item = id_at(order, at), id = id_at(ids, item);
      const float weight = weights ? weights[item] : 1.0f;
      if (id < table_rows) sum.add(Vector<N>::load(table + (id * cols + col)), weight);
    }
  }
};

// out[rows, cols] = weights · table[ids]. A thread for each vector, so rows move coalesced.
KERNEL(THREADS) gather(In<float> table, In<u32> ids, In<float> weights, Out<float> out, Count rows,
                       Count table_rows, u32 cols, u32 accumulate) {
  const Items items{table, ids, weights, nullptr, *table_rows, cols};
  by_vectors(cols, [&](auto zero) {
    for (u32 i : thread_items(*rows * cols / zero.SIZE)) {
      const u32 at = i * zero.SIZE, item = at / cols;
      auto value = zero;
      items.add_to(value, at % cols, item, item + 1);
      value.store(out + at, accumulate);
    }
  });
}

// out[rows] = queries[query_ids] · table[ids]. A team for each item: at 128 columns, 8 lanes read
// a full cache line with each load, and the query that neighbouring items share stays in L1.
KERNEL(THREADS) dots(In<float> queries, In<u32> query_ids, In<float> table, In<u32> ids,
                     Out<float> out, Count rows, Count query_rows, Count table_rows, u32 cols,
                     u32 lanes, u32 accumulate) {
  const Team team(lanes);
  for (u32 item : team.jobs(*rows)) {
    const u32 query = id_at(query_ids, item), id = id_at(ids, item);
    const bool known = query < *query_rows && id < *table_rows;
    const float dot = known ? team.dot(queries + query * cols, table + id * cols, cols) : 0.0f;
    if (team.lane == 0) store(&out[item], dot, accumulate);
  }
}

// Pooling sums runs of 32 items, and chunks of 8 runs, ahead of the segments. `partials` has a row
// for each run, and from row `chunk_row` on, one for each chunk.
constexpr u32 RUN = 32;
constexpr u32 POOL_CHUNK = RUN * WARPS;

// A block for 32 vectors across a chunk: a warp for each run, a lane for each vector. A run that
// straddles segments is skipped, so short segments are not read twice.
KERNEL(THREADS) pool_chunks(In<float> table, In<u32> ids, In<float> weights, In<u32> order,
                            In<u32> offsets, Out<float> partials, Count segments, Count table_rows,
                            u32 cols, u32 chunk_row) {
  // The spare vector puts neighbouring lanes on different banks.
  __shared__ Vector<4> runs[WARP][WARPS + 1];
  const Items items{table, ids, weights, order, *table_rows, cols};
  const u32 warp = threadIdx.x / WARP, lane = threadIdx.x % WARP;
  Vector<4>* parts = runs[lane];
  by_vectors(cols, [&](auto zero) {
    const u32 across = ceil_div(cols, WARP * zero.SIZE);
    for (u32 job : block_jobs(ceil_div(offsets[*segments], POOL_CHUNK) * across)) {
      const u32 chunk = job / across, run = chunk * WARPS + warp;
      const u32 col = (job % across * WARP + lane) * zero.SIZE;
      auto sum = zero;
      if (col < cols && in_one_segment(offsets, *segments, run * RUN, RUN)) {
        items.add_to(sum, col, run * RUN, (run + 1) * RUN);
        sum.store(partials + (run * cols + col));
      }
      sum.store(parts[warp].at);
      __syncthreads();
      if (warp == 0 && col < cols) {
        for (u32 other = 1; other < WARPS; ++other) sum.add(sum.load(parts[other].at));
        sum.store(partials + ((chunk_row + chunk) * cols + col));
      }
      __syncthreads();
    }
  });
}

// out[segments, cols]. A thread for each vector, which suits the usual handful of items. A hub of
// 10,000 costs it at most 62 items, 14 runs and 39 chunks.
KERNEL(THREADS) pool(In<float> table, In<u32> ids, In<float> weights, In<u32> order,
                     In<u32> offsets, In<float> partials, Out<float> out, Count segments,
                     Count table_rows, u32 cols, u32 chunk_row, u32 accumulate) {
  const Items items{table, ids, weights, order, *table_rows, cols};
  const Items summaries{partials, nullptr, nullptr, nullptr, NONE, cols};
  by_vectors(cols, [&](auto zero) {
    for (u32 i : thread_items(*segments * cols / zero.SIZE)) {
      const u32 at = i * zero.SIZE, segment = at / cols, col = at % cols;
      const Span span(offsets[segment], offsets[segment + 1], RUN);
      auto sum = zero;
      items.add_to(sum, col, span.begin, span.head_end);
      if (span.chunks > 0) {
        const Span runs(span.first_chunk, span.first_chunk + span.chunks, WARPS);
        const u32 first = chunk_row + runs.first_chunk;
        summaries.add_to(sum, col, runs.begin, runs.head_end);
        summaries.add_to(sum, col, first, first + runs.chunks);
        summaries.add_to(sum, col, runs.tail, runs.end);
        items.add_to(sum, col, span.tail, span.end);
      }
      sum.store(out + at, accumulate);
    }
  });
}

// The softmax and its gradient each take two launches, with a warp for each job. The first
// summarises the chunks. In the second, the loose items of each segment are a job, and so is each
// whole chunk. Every job of a segment reduces it afresh, to the same bits, and writes its own
// items: that costs less than a third launch.
constexpr u32 SOFTMAX_CHUNK = 512;

struct SoftmaxJob {
  Span segment, own;
};

DEVICE u32 softmax_jobs(const u32* offsets, u32 segments) {
  return segments + offsets[segments] / SOFTMAX_CHUNK;
}

DEVICE Span chunk_span(u32 chunk) {
  return Span::all_loose(chunk * SOFTMAX_CHUNK, (chunk + 1) * SOFTMAX_CHUNK);
}

DEVICE SoftmaxJob softmax_job(const u32* offsets, u32 segments, u32 job) {
  if (job < segments) {
    const Span segment(offsets[job], offsets[job + 1], SOFTMAX_CHUNK);
    return {segment, segment};
  }
  const Span own = chunk_span(job - segments), nothing = Span::all_loose(0, 0);
  const u32 owner = segment_of(offsets, segments, own.begin);
  if (own.end > offsets[owner + 1]) return {nothing, nothing};
  return {Span(offsets[owner], offsets[owner + 1], SOFTMAX_CHUNK), own};
}

// Σ exp(x) = sum · exp(peak).
struct alignas(8) Mass {
  float peak, sum;
};

DEVICE Mass mass_of(const Team& warp, const Span& span, const float* scores, const Mass* chunks) {
  float peak = LOWEST, sum = 0.0f;
  for (u32 i : warp.share(span.loose())) peak = fmaxf(peak, scores[span.loose_item(i)]);
  for (u32 i : warp.share(span.chunks)) peak = fmaxf(peak, chunks[span.first_chunk + i].peak);
  peak = warp.maximum(peak);
  for (u32 i : warp.share(span.loose())) sum += expf(scores[span.loose_item(i)] - peak);
  for (u32 i : warp.share(span.chunks)) {
    const Mass chunk = chunks[span.first_chunk + i];
    sum += chunk.sum * expf(chunk.peak - peak);
  }
  return {peak, warp.sum(sum)};
}

KERNEL(THREADS) softmax_chunks(In<float> scores, In<u32> offsets, Out<Mass> partials,
                               Count segments) {
  const Team warp(WARP);
  for (u32 chunk : warp.jobs(offsets[*segments] / SOFTMAX_CHUNK)) {
    const Mass mass = mass_of(warp, chunk_span(chunk), scores, partials);
    if (warp.lane == 0) partials[chunk] = mass;
  }
}

KERNEL(THREADS) softmax(In<float> scores, In<u32> offsets, In<Mass> partials, Out<float> out,
                        Count segments, u32 logarithm) {
  const Team warp(WARP);
  for (u32 index : warp.jobs(softmax_jobs(offsets, *segments))) {
    const SoftmaxJob job = softmax_job(offsets, *segments, index);
    const Mass mass = mass_of(warp, job.segment, scores, partials);
    for (u32 i : warp.share(job.own.loose())) {
      const u32 item = job.own.loose_item(i);
      const float x = scores[item] - mass.peak;
      out[item] = logarithm ? x - logf(mass.sum) : expf(x) / mass.sum;
    }
  }
}

// Σ d_out, weighted by the probabilities unless `scores` holds their logarithms.
DEVICE float pull_of(const Team& warp, const Span& span, const float* scores, const float* d_out,
                     const float* chunks, bool logarithm) {
  float sum = 0.0f;
  for (u32 i : warp.share(span.loose())) {
    const u32 item = span.loose_item(i);
    sum += logarithm ? d_out[item] : d_out[item] * scores[item];
  }
  for (u32 i : warp.share(span.chunks)) sum += chunks[span.first_chunk + i];
  return warp.sum(sum);
}

// From here on `scores` is what the softmax gave, and `out` is the gradient of what it was given.
KERNEL(THREADS) softmax_grad_chunks(In<float> scores, In<float> d_out, In<u32> offsets,
                                    Out<float> partials, Count segments, u32 logarithm) {
  const Team warp(WARP);
  for (u32 chunk : warp.jobs(offsets[*segments] / SOFTMAX_CHUNK)) {
    const float pull = pull_of(warp, chunk_span(chunk), scores, d_out, partials, logarithm);
    if (warp.lane == 0) partials[chunk] = pull;
  }
}

KERNEL(THREADS) softmax_grad(In<float> scores, In<float> d_out, In<u32> offsets, In<float> partials,
                             Out<float> out, Count segments, u32 logarithm) {
  const Team warp(WARP);
  for (u32 index : warp.jobs(softmax_jobs(offsets, *segments))) {
    const SoftmaxJob job = softmax_job(offsets, *segments, index);
    const float pull = pull_of(warp, job.segment, scores, d_out, partials, logarithm);
    for (u32 i : warp.share(job.own.loose())) {
      const u32 item = job.own.loose_item(i);
      const float y = scores[item];
      out[item] = logarithm ? d_out[item] - expf(y) * pull : y * (d_out[item] - pull);
    }
  }
}
