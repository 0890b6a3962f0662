#include "ops/attributes/embedding.h"

#include <algorithm>
#include <array>
#include <type_traits>

#include "backends/cpu/kernels/indexing/index_offsets.h"
#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/kernels/staging.h"
#include "backends/cpu/programs/tile_loops.h"
#include "backends/cpu/runtime/threads.h"

namespace plait::cpu {
namespace {

template <typename Sum, typename T>
void add_row(Sum* __restrict sums, const T* __restrict row, int64_t stride, Sum factor,
             int64_t width) {
  if (stride == 1) {
    int64_t done = 0;
    if (std::is_same_v<Sum, T> && factor == 1) {
      static const TileInstruction add =
          tile_instructions(dtype_of<Sum>())[static_cast<size_t>(Opcode::Add)];
      auto* bytes = reinterpret_cast<std::byte*>(sums);
      const std::array<TileArgument, 2> terms = {
          {{bytes}, {reinterpret_cast<const std::byte*>(row)}}};
      done = width - width % (kVectorBytes / itemsize(dtype_of<Sum>()));
      add(bytes, terms.data(), done);
    }
    for (int64_t i = done; i < width; ++i) sums[i] += factor * static_cast<Sum>(row[i]);
  } else {
    for (int64_t i = 0; i < width; ++i) sums[i] += factor * static_cast<Sum>(row[i * stride]);
  }
}

/// Reads the matrix where it lies, since it can be far larger than what is looked up.
template <typename T, typename Sum = std::conditional_t<std::is_class_v<T>, float, T>>
void sum_bags(const BagSumAttributes& attributes, ViewSpan inputs, const int64_t* rows,
              const TensorView& output) {
  constexpr int64_t kAhead = 4;
  const TensorView& weight = inputs[0];
  const int64_t length = inputs[1].numel();
  const int64_t width = output.shape[1];
  const StagedInput bounds(inputs[2], DType::Int64);
  const StagedInput factors(inputs[3], dtype_of<Sum>());
  const StagedOutput result(output, dtype_of<Sum>());
  const auto row_at = [&](int64_t i) { return weight.data<T>() + rows[i] * weight.strides[0]; };
  // Another thread may have changed the bounds since they were checked.
  const auto bound = [&](int64_t bag) {
    return std::clamp<int64_t>(bounds.data<int64_t>()[bag], 0, length);
  };
  const int64_t grain = grain_for((length / output.shape[0] + 1) * width);
  parallel_for(output.shape[0], grain, [&](int64_t begin, int64_t end) {
    for (int64_t bag = begin; bag < end; ++bag) {
      Sum* sums = result.data<Sum>() + bag * width;
      std::fill_n(sums, width, 0);
      int64_t count = 0;
      for (int64_t i = bound(bag), stop = bound(bag + 1); i < stop; ++i) {
        __builtin_prefetch(row_at(std::min(i + kAhead, length - 1)));
        if (rows[i] == attributes.padding) continue;
        const Sum factor = inputs[3].defined ? factors.data<Sum>()[i] : 1;
        add_row(sums, row_at(i), weight.strides[1], factor, width);
        ++count;
      }
      if (!attributes.mean || count == 0) continue;
      for (int64_t i = 0; i < width; ++i) sums[i] /= static_cast<Sum>(count);
    }
  });
  result.commit();
}

void embedding_bag(const BagSumAttributes& attributes, ViewSpan inputs, ViewSpan outputs) {
  if (inputs[1].numel() == 0) return fill(outputs[0], 0);
  const IndexOffsets rows = checked_rows({BagSumAttributes::kName}, inputs[1], inputs[0].shape[0]);
  const DType dtype = inputs[0].dtype;
  const auto run = dtype == DType::Float16    ? &sum_bags<Float16>
                   : dtype == DType::BFloat16 ? &sum_bags<BFloat16>
                   : dtype == DType::Float32  ? &sum_bags<float>
                                              : &sum_bags<double>;
  run(attributes, inputs, rows.data(), outputs[0]);
}

const KernelRegistration<BagSumAttributes, embedding_bag> kEmbeddingBag;

}  // namespace
}  // namespace plait::cpu
