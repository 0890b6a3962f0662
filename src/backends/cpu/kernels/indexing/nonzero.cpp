#include <algorithm>
#include <array>
#include <cstring>
#include <numeric>
#include <vector>

#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/kernels/staging.h"
#include "backends/cpu/runtime/threads.h"
#include "ops/attributes/indexing.h"

namespace plait::cpu {
namespace {

/// The elements that are searched at a time. A position within them fits 16 bits.
constexpr int64_t kChunk = 4096;
/// The flags that one comparison can skip.
constexpr int64_t kWord = sizeof(uint64_t);

/// Moves `coordinates` on by `distance` elements in row-major order.
void advance(Dims& coordinates, const Dims& shape, int64_t distance) {
  for (size_t dim = shape.size() - 1;; --dim) {
    coordinates[dim] += distance;
    if (coordinates[dim] < shape[dim]) return;
    distance = coordinates[dim] / shape[dim];
    coordinates[dim] %= shape[dim];
  }
}

/// Writes `count` rows of `output` from `first_row` on, for the chunk that starts at `first`.
void write_coordinates(const TensorView& mask, int64_t first, const TensorView& output,
                       int64_t first_row, int64_t count) {
  const uint8_t* flags = mask.data<uint8_t>() + first;
  const int64_t length = std::min(kChunk, mask.numel() - first);
  // Zeroed, since another thread may have cleared flags after they were counted.
  std::array<uint16_t, kChunk> positions{};
  const bool is_sparse = count < kChunk / 64;
  for (int64_t start = 0, found = 0; start < length; start += kWord) {
    const int64_t end = std::min(start + kWord, length);
    if (is_sparse && end - start == kWord) {
      uint64_t word = 0;
      std::memcpy(&word, flags + start, kWord);
      if (word == 0) continue;
    }
    // Every position is stored and only some are kept, as a branch here would be unpredictable.
    for (int64_t i = start; i < end; ++i) {
      positions[found] = static_cast<uint16_t>(i);
      found += flags[i] != 0 ? 1 : 0;
    }
  }

  const int64_t row_stride = output.strides[0];
  const int64_t column_stride = output.strides[1];
  int64_t* rows = output.data<int64_t>() + first_row * row_stride;
  if (mask.rank() == 1) {
    for (int64_t i = 0; i < count; ++i) rows[i * row_stride] = first + positions[i];
    return;
  }
  Dims coordinates = Dims::filled(mask.shape.size(), 0);
  for (int64_t i = 0, previous = -first; i < count; previous = positions[i++]) {
    advance(coordinates, mask.shape, positions[i] - previous);
    for (int64_t dim = 0; dim < coordinates.rank(); ++dim) {
      rows[i * row_stride + dim * column_stride] = coordinates[dim];
    }
  }
}

void nonzero(const NonzeroAttributes& attributes, ViewSpan inputs, ViewSpan outputs) {
  const StagedInput mask(inputs[0], DType::Bool);
  const int64_t total = inputs[0].numel();
  const int64_t chunks = ceil_div(total, kChunk);
  std::vector<int64_t> first_rows(chunks + 1);
  parallel_for(chunks, grain_for(kChunk / 16), [&](int64_t begin, int64_t end) {
    const auto* flags = mask.data<uint8_t>();
    for (int64_t chunk = begin; chunk < end; ++chunk) {
      uint16_t found = 0;
      for (int64_t i = chunk * kChunk; i < std::min((chunk + 1) * kChunk, total); ++i) {
        found += flags[i] != 0 ? 1 : 0;
      }
      first_rows[chunk + 1] = found;
    }
  });
  std::partial_sum(first_rows.begin(), first_rows.end(), first_rows.begin());
  PLAIT_CHECK(first_rows.back() == attributes.count,
              "nonzero: expected {} non-zero elements, but got {}; the input changed meanwhile",
              attributes.count, first_rows.back());
  parallel_for(chunks, grain_for(kChunk), [&](int64_t begin, int64_t end) {
    for (int64_t chunk = begin; chunk < end; ++chunk) {
      const int64_t count = first_rows[chunk + 1] - first_rows[chunk];
      if (count == 0) continue;
      write_coordinates(mask.view(), chunk * kChunk, outputs[0], first_rows[chunk], count);
    }
  });
}

const KernelRegistration<NonzeroAttributes, nonzero> kNonzero;

}  // namespace
}  // namespace plait::cpu
