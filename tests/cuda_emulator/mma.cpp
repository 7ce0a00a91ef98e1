// `mma.sync`, by the PTX ISA's tables of matrix fragments for m16n8k8 and m16n8k16.
//
// Products are exact and sums round to nearest. A card's sums may be a bit or two less accurate.
#include <bit>

#include "grid.h"

namespace emulator {
namespace {

// A card ignores the bits that tf32 lacks.
float tf32(unsigned word, unsigned) { return std::bit_cast<float>(word & 0xffffe000); }

float bf16(unsigned word, unsigned half) { return std::bit_cast<float>(word >> 16 * half << 16); }

float f16(unsigned word, unsigned half) {
  const unsigned bits = word >> 16 * half, size = bits & 0x7fff;
  // Scaling moves the exponent's bias, for subnormal values too.
  const float value = size < 0x7c00 ? std::bit_cast<float>(size << 13) * 0x1p112f
                                    : std::bit_cast<float>(size << 13 | 0x7f800000);
  return bits & 0x8000 ? -value : value;
}

template <unsigned K, float decode(unsigned, unsigned)> void mma(Fragments* const* lanes) {
  constexpr unsigned PER_WORD = K / 8;
  float a[K][16], b[K][8], product[8][16] = {};
  for (unsigned lane = 0; lane < 32; ++lane) {
    const unsigned group = lane >> 2, member = lane % 4;
    for (unsigned i = 0; i < 4 * PER_WORD; ++i) {
      const unsigned word = i / PER_WORD, half = i % PER_WORD, k = member * PER_WORD + half;
      a[k + word / 2 * K / 2][group + word % 2 * 8] = decode(lanes[lane]->a[word], half);
      if (word < 2) b[k + word * K / 2][group] = decode(lanes[lane]->b[word], half);
    }
  }
  for (unsigned col = 0; col < 8; ++col) {
    for (unsigned k = 0; k < K; ++k) {
      for (unsigned row = 0; row < 16; ++row) product[col][row] += a[k][row] * b[k][col];
    }
  }
  for (unsigned lane = 0; lane < 32; ++lane) {
    for (unsigned i = 0; i < 4; ++i) lanes[lane]->sums[i] += product[lane % 4 * 2 + i % 2][(lane >> 2) + i / 2 * 8];
  }
}

}  // namespace

void mma_tf32(Fragments* const* lanes) { mma<8, tf32>(lanes); }
void mma_f16(Fragments* const* lanes) { mma<16, f16>(lanes); }
void mma_bf16(Fragments* const* lanes) { mma<16, bf16>(lanes); }

}  // namespace emulator
