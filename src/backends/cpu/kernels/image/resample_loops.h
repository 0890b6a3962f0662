#pragma once

#include <array>
#include <cstdint>
#include <vector>

namespace plait::cpu {

/// A sparse matrix by rows: element `i` of the result sums the terms [starts[i], starts[i + 1]).
template <typename T>
struct ResampleMatrix {
  std::vector<int64_t> starts;
  std::vector<int64_t> sources;
  std::vector<T> weights;
  int64_t source_size = 0;

  int64_t size() const { return static_cast<int64_t>(starts.size()) - 1; }
};

/// A resampling of dense (images, depth, height, width, channels) arrays.
template <typename T>
struct ResamplePass {
  std::array<ResampleMatrix<T>, 3> matrices;
  int64_t channels = 0;
  const T* source = nullptr;
  T* destination = nullptr;
};

// Each writes rows [begin, end) of the destination. A row is (width, channels).
void resample_rows(const ResamplePass<float>& pass, int64_t begin, int64_t end);
void resample_rows(const ResamplePass<double>& pass, int64_t begin, int64_t end);

}  // namespace plait::cpu
