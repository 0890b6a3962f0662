#pragma once

// Histograms with weights and uneven bins; `histc` and `bincount` are in plait/ops/search.h. A bin
// holds its left edge, and the last one both. Results have the input's floating-point dtype, and no
// gradient.

#include <cstdint>
#include <vector>

#include "plait/tensor.h"

namespace plait {

struct HistogramOptions {
  /// What each point adds to its bin, in place of 1.
  Tensor weight{};
  /// Divides by the total and by each bin's volume.
  bool density = false;
};

struct Histogram {
  Tensor hist;
  Tensor bin_edges;
};

struct HistogramND {
  Tensor hist;
  std::vector<Tensor> bin_edges;
};

/// Counts all elements in the bins between rising `edges`.
Histogram histogram(const Tensor& input, const Tensor& edges, const HistogramOptions& options = {});

/// In equal bins over the two numbers of `range`, or else from the least to the largest element.
Histogram histogram(const Tensor& input, int64_t bins = 100, const std::vector<double>& range = {},
                    const HistogramOptions& options = {});

/// Counts points of shape (..., D) in the grid between D vectors of rising `edges`.
HistogramND histogramdd(const Tensor& input, const std::vector<Tensor>& edges,
                        const HistogramOptions& options = {});

/// In `bins[d]` equal bins along each axis. `range` is empty, or has two numbers for each axis.
HistogramND histogramdd(const Tensor& input, const Dims& bins,
                        const std::vector<double>& range = {},
                        const HistogramOptions& options = {});

}  // namespace plait
