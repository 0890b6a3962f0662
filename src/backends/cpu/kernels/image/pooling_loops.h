#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "ops/attributes/pooling.h"
#include "plait/dtype.h"
#include "plait/small_vector.h"

namespace plait::cpu {

/// The output that reads an input position, and the tap with which it does.
struct PoolReader {
  int64_t output = 0;
  int64_t tap = 0;
};

/// A pooling of dense (images, depth, height, width, channels) arrays, or its backward pass.
struct PoolPass {
  PoolAxes axes;
  int64_t channels = 0;
  /// float32 or float64; or bfloat16 in max pooling of several channels with uint8 codes.
  DType dtype = DType::Float32;
  const void* source = nullptr;
  void* destination = nullptr;
  /// For each axis, the window of each output.
  std::array<std::vector<PoolWindow>, 3> windows{};
  /// In backward passes: for depth and height, the readers of each input position.
  std::array<std::vector<SmallVector<PoolReader, 2>>, 2> readers{};

  /// In max pooling.
  void* codes = nullptr;
  DType code_dtype = DType::UInt8;
  /// In average pooling.
  const AvgPoolAttributes* average = nullptr;
};

// Each writes rows [begin, end) of the destination. A row is (width, channels).
void max_pool_rows(const PoolPass& pass, int64_t begin, int64_t end);
void max_pool_backward_rows(const PoolPass& pass, int64_t begin, int64_t end);
void avg_pool_rows(const PoolPass& pass, int64_t begin, int64_t end);
void avg_pool_backward_rows(const PoolPass& pass, int64_t begin, int64_t end);

}  // namespace plait::cpu
