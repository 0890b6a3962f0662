#include "ops/attributes/triangle.h"

#include <algorithm>
#include <cstring>

#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/kernels/staging.h"
#include "backends/cpu/runtime/threads.h"

namespace plait::cpu {
namespace {

void triangle(const TriangleAttributes& attributes, ViewSpan inputs, ViewSpan outputs) {
  const DType dtype = outputs[0].dtype;
  const StagedInput input(inputs[0], dtype);
  const StagedOutput result(outputs[0], dtype);
  const Dims& shape = outputs[0].shape;
  const int64_t rows = shape[shape.size() - 2];
  const int64_t columns = shape.back();
  const int64_t bytes = columns * itemsize(dtype);
  parallel_for(shape.product() / columns, grain_for(columns), [&](int64_t begin, int64_t end) {
    for (int64_t line = begin; line < end; ++line) {
      const int64_t edge = line % rows + attributes.diagonal + (attributes.upper ? 0 : 1);
      const int64_t cut = std::clamp<int64_t>(edge, 0, columns) * itemsize(dtype);
      const int64_t first = attributes.upper ? cut : 0;
      const int64_t kept = attributes.upper ? bytes - cut : cut;
      const std::byte* from = input.view().bytes() + line * bytes;
      std::byte* to = result.view().bytes() + line * bytes;
      if (from != to) std::memcpy(to + first, from + first, kept);
      std::memset(to + (attributes.upper ? 0 : cut), 0, bytes - kept);
    }
  });
  result.commit();
}

const KernelRegistration<TriangleAttributes, triangle> kTriangle;

}  // namespace
}  // namespace plait::cpu
