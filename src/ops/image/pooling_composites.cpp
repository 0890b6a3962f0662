#include <cmath>
#include <string_view>

#include "core/check.h"
#include "core/dispatch.h"
#include "ops/image/pool_axes.h"
#include "plait/ops/creation.h"
#include "plait/ops/indexing.h"
#include "plait/ops/pointwise.h"
#include "plait/ops/pooling.h"

namespace plait {
namespace {

Tensor lp_pool(std::string_view op, int64_t spatial_dims, decltype(&avg_pool1d) average,
               decltype(&max_pool1d) largest, const Tensor& input, double norm_type,
               const Dims& kernel_size, const LpPoolOptions& options) {
  PLAIT_CHECK_AS(ValueError, norm_type != 0, "{}: expected a non-zero norm_type, but got {}", op,
                 norm_type);
  if (std::isinf(norm_type)) {
    const MaxPoolOptions windows{.stride = options.stride, .ceil_mode = options.ceil_mode};
    return norm_type > 0 ? largest(abs(input), kernel_size, windows)
                         : -largest(-abs(input), kernel_size, windows);
  }
  PLAIT_CHECK_AS(NotImplementedError, input.is_floating_point(),
                 "{}: expected a floating-point input, but got {}", op, input.dtype());
  double taps = 1;
  for (const PoolAxis& axis :
       sliding_axes(op, input.shape(), spatial_dims, kernel_size,
                    {.stride = options.stride, .ceil_mode = options.ceil_mode})) {
    taps *= static_cast<double>(axis.kernel);
  }
  const Tensor means = average(pow(input.to(compute_dtype(input.dtype())), norm_type), kernel_size,
                               {.stride = options.stride, .ceil_mode = options.ceil_mode});
  // A window of zeros gets a gradient of zero, where the root's slope is infinite.
  return pow(masked_fill(means, means == 0, 0) * taps, 1 / norm_type).to(input.dtype());
}

Tensor max_unpool(std::string_view op, int64_t spatial_dims, const Tensor& input,
                  const Tensor& indices, const Dims& kernel_size, const MaxUnpoolOptions& options) {
  const Dims sizes = unpooled_size(op, input.shape(), spatial_dims, kernel_size, options);
  PLAIT_CHECK(indices.dtype() == DType::Int64 && indices.shape() == input.shape(),
              "{}: expected int64 indices of the input's shape {}, but got {} indices of shape {}",
              op, input.shape(), indices.dtype(), indices.shape());
  Dims shape(input.shape().begin(), input.shape().end() - spatial_dims);
  shape.append(sizes.begin(), sizes.end());
  const Tensor blank = zeros({}, input.options()).expand(shape).flatten(-spatial_dims);
  return scatter(blank, -1, indices.flatten(-spatial_dims), input.flatten(-spatial_dims))
      .reshape(shape);
}

}  // namespace

#define PLAIT_DEFINE_POOLING(N)                                                              \
  Tensor lp_pool##N##d(const Tensor& input, double norm_type, const Dims& kernel_size,       \
                       const LpPoolOptions& options) {                                       \
    return lp_pool("lp_pool" #N "d", N, avg_pool##N##d, max_pool##N##d, input, norm_type,    \
                   kernel_size, options);                                                    \
  }                                                                                          \
  Tensor max_unpool##N##d_uncast(const Tensor& input, const Tensor& indices,                 \
                                 const Dims& kernel_size, const MaxUnpoolOptions& options) { \
    return max_unpool("max_unpool" #N "d", N, input, indices, kernel_size, options);         \
  }
PLAIT_DEFINE_POOLING(1)
PLAIT_DEFINE_POOLING(2)
PLAIT_DEFINE_POOLING(3)
#undef PLAIT_DEFINE_POOLING

}  // namespace plait
