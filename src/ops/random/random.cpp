#include "plait/ops/random.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <type_traits>
#include <utility>

#include <numbers>
#include "core/dispatch.h"
#include "core/split.h"
#include "ops/dtypes.h"
#include "ops/kernel_rule.h"
#include "ops/pointwise/pointwise.h"
#include "ops/random/sampler.h"
#include "ops/value_checks.h"
#include "plait/ops/complex.h"
#include "plait/ops/creation.h"
#include "plait/ops/pointwise.h"
#include "plait/ops/reduction.h"

namespace plait {
namespace {

template <typename Attributes>
void sample_into(const Tensor& tensor, Attributes attributes, const Generator& generator) {
  attributes.stream = stream_for(tensor, generator);
  const Sampler op(attributes, ResultSpec::contiguous(tensor.shape(), tensor.dtype()));
  plait::apply(op, {tensor}, {tensor});
}

/// Unlike `empty`, `zeros` may be split over ranks.
Tensor room_for_draws(const Dims& shape, const TensorOptions& options) {
  return Proposals::in_force().empty() ? empty(shape, options) : zeros(shape, options);
}

/// The nearest value of a floating-point dtype.
double rounded(double value, DType dtype) {
  if (dtype == DType::Float64) return value;
  const auto single = static_cast<float>(value);
  if (dtype == DType::Float32) return single;
  return dtype == DType::Float16 ? static_cast<float>(Float16(single))
                                 : static_cast<float>(BFloat16(single));
}

template <typename Half>
float half_below(float value) {
  // The bits hold a sign and a magnitude, and below zero of either sign lies the least negative.
  const Half half(value == 0 ? -0.0F : value);
  return std::bit_cast<Half>(static_cast<uint16_t>(value > 0 ? half.bits - 1 : half.bits + 1));
}

/// The value of a floating-point dtype that precedes `value`, which is one too.
double next_below(double value, DType dtype) {
  if (dtype == DType::Float64) return std::nextafter(value, -HUGE_VAL);
  const auto single = static_cast<float>(value);
  if (dtype == DType::Float32) return std::nextafter(single, -HUGE_VALF);
  return dtype == DType::Float16 ? half_below<Float16>(single) : half_below<BFloat16>(single);
}

/// The end of the run of integers from 0 that `dtype` holds exactly.
int64_t largest_exact_integer(DType dtype) {
  return dispatch(dtype, []<typename T>() -> int64_t {
    if constexpr (std::is_integral_v<T>) {
      return std::min<uint64_t>(std::numeric_limits<T>::max(), INT64_MAX);
    } else if constexpr (std::is_floating_point_v<T>) {
      return int64_t{1} << std::numeric_limits<T>::digits;
    } else {
      return std::is_same_v<T, Float16> ? 2048 : 256;
    }
  });
}

void fill_uniform(std::string_view op, const Tensor& tensor, double from, double to,
                  const Generator& generator) {
  if (tensor.is_complex()) return fill_uniform(op, view_as_real(tensor), from, to, generator);
  const DType dtype = tensor.dtype();
  check_floating(op, dtype);
  PLAIT_CHECK(from <= to, "{}: expected from <= to, but got {} and {}", op, from, to);
  const double low = rounded(from, dtype);
  const double high = rounded(to, dtype);
  const double width = rounded(high - low, compute_dtype(dtype));
  PLAIT_CHECK(std::isfinite(width), "{}: expected a range that {} can hold, but got [{}, {})", op,
              dtype, from, to);
  const double highest = std::max(low, next_below(high, dtype));
  sample_into(tensor, UniformAttributes{{}, low, width, highest}, generator);
}

void check_std(std::string_view op, double std) {
  PLAIT_CHECK(std >= 0, "{}: expected std >= 0, but got {}", op, std);
}

void fill_normal(std::string_view op, const Tensor& tensor, double mean, double std,
                 const Generator& generator) {
  check_differentiable(op, tensor.dtype());
  check_std(op, std);
  // The two parts share the variance.
  if (tensor.is_complex()) {
    return fill_normal(op, view_as_real(tensor), mean, std / std::numbers::sqrt2, generator);
  }
  sample_into(tensor, NormalAttributes{{}, mean, std}, generator);
}

void fill_integers(std::string_view op, const Tensor& tensor, int64_t low,
                   std::optional<int64_t> high, const Generator& generator) {
  const DType dtype = tensor.dtype();
  check_not_complex(op, dtype);
  PLAIT_CHECK(!high || low < *high, "{}: expected a lower bound below the upper, but got {} and {}",
              op, low, *high);
  const int64_t largest = largest_exact_integer(dtype);
  const bool is_signed = plait::is_signed(dtype);
  const int64_t smallest = is_signed ? -largest - (is_integer(dtype) ? 1 : 0) : 0;
  const int64_t highest = high ? *high - 1 : std::max(low, largest);
  // Beyond these limits rounding would skip values, and could reach the upper bound.
  PLAIT_CHECK(low >= smallest && highest <= largest,
              "{}: expected integers in [{}, {}], which {} holds exactly, but got [{}, {}]", op,
              smallest, largest, dtype, low, highest);
  sample_into(tensor, RandomIntegerAttributes{{}, low, highest}, generator);
}

Tensor sample_bernoulli(std::string_view op, const Tensor& p, const Dims& shape,
                        const Generator& generator) {
  static const Pointwise& trial =
      *new Pointwise("bernoulli", Rule::First, 2, [](const Variables& v) {
        return Formula{v.in[1] < v.in[0], {0}};
      });
  check_floating(op, p.dtype());
  require_within(p, fmt::format("{}: expected probabilities between 0 and 1, but got {{}}", op), 0,
                 1);
  return trial({p, rand(shape, {compute_dtype(p.dtype()), p.device()}, generator)});
}

/// `options` for a tensor that is yet to be filled, and so cannot require a gradient.
TensorOptions unfilled(const TensorOptions& options, std::optional<DType> default_dtype = {}) {
  return {options.dtype ? options.dtype : default_dtype, options.device};
}

Tensor finished(Tensor tensor, const TensorOptions& options) {
  if (options.requires_grad) tensor.requires_grad_();
  return tensor;
}

template <typename Attributes>
Sampler<Attributes> restore_sampler(const Attributes& attributes, const Operands& given) {
  if constexpr (requires { attributes.part; }) {
    check_draws(attributes, given.result().layout.shape, given);
  }
  return {attributes, given.result()};
}

const KernelRule kUniform(restore_sampler<UniformAttributes>);
const KernelRule kNormal(restore_sampler<NormalAttributes>);
const KernelRule kBernoulli(restore_sampler<BernoulliAttributes>);
const KernelRule kInteger(restore_sampler<RandomIntegerAttributes>);
const KernelRule kPermutation(restore_sampler<PermutationAttributes>);

}  // namespace

Tensor rand(const Dims& shape, const TensorOptions& options, const Generator& generator) {
  check_shape("rand", shape);
  Tensor result = room_for_draws(shape, unfilled(options));
  fill_uniform("rand", result, 0, 1, generator);
  return finished(std::move(result), options);
}

Tensor randn(const Dims& shape, const TensorOptions& options, const Generator& generator) {
  check_shape("randn", shape);
  Tensor result = room_for_draws(shape, unfilled(options));
  fill_normal("randn", result, 0, 1, generator);
  return finished(std::move(result), options);
}

Tensor randint(int64_t low, int64_t high, const Dims& shape, const TensorOptions& options,
               const Generator& generator) {
  check_shape("randint", shape);
  Tensor result = room_for_draws(shape, unfilled(options, DType::Int64));
  fill_integers("randint", result, low, high, generator);
  return finished(std::move(result), options);
}

Tensor randperm(int64_t n, const TensorOptions& options, const Generator& generator) {
  check_shape("randperm", {n});
  Tensor result = empty({n}, unfilled(options, DType::Int64));
  const int64_t largest = largest_exact_integer(result.dtype());
  PLAIT_CHECK(n - 1 <= largest, "randperm: expected n of at most {} for {}, but got {}",
              largest + 1, result.dtype(), n);
  sample_into(result, PermutationAttributes{}, generator);
  return finished(std::move(result), options);
}

Tensor rand_like(const Tensor& input, const TensorOptions& options, MemoryFormat format,
                 const Generator& generator) {
  Tensor result = empty_like(input, unfilled(options), format);
  fill_uniform("rand_like", result, 0, 1, generator);
  return finished(std::move(result), options);
}

Tensor randn_like(const Tensor& input, const TensorOptions& options, MemoryFormat format,
                  const Generator& generator) {
  Tensor result = empty_like(input, unfilled(options), format);
  fill_normal("randn_like", result, 0, 1, generator);
  return finished(std::move(result), options);
}

Tensor randint_like(const Tensor& input, int64_t low, int64_t high, const TensorOptions& options,
                    MemoryFormat format, const Generator& generator) {
  Tensor result = empty_like(input, unfilled(options), format);
  fill_integers("randint_like", result, low, high, generator);
  return finished(std::move(result), options);
}

Tensor normal(double mean, double std, const Dims& shape, const TensorOptions& options,
              const Generator& generator) {
  check_shape("normal", shape);
  Tensor result = room_for_draws(shape, unfilled(options));
  fill_normal("normal", result, mean, std, generator);
  return finished(std::move(result), options);
}

Tensor normal(const Operand& mean, const Operand& std, const Generator& generator) {
  static const Pointwise& shifted =
      *new Pointwise("normal", Rule::First, 3, [](const Variables& v) {
        return Formula{fma(v.in[0], v.in[2], v.in[1]), {std::nullopt, 0, 0}};
      });
  PLAIT_CHECK_AS(TypeError, mean.is_tensor() || std.is_tensor(),
                 "normal: expected a size, or a tensor as mean or std, but got two numbers");
  const Tensor& model = mean.is_tensor() ? mean.tensor() : std.tensor();
  check_floating("normal", model.dtype());
  Dims shape = model.shape();
  if (std.is_tensor()) {
    require_within(std.tensor(), "normal: expected std >= 0, but got {}", 0);
    shape = broadcast_shapes("normal", shape, std.tensor().shape());
  } else {
    check_std("normal", std.scalar().as<double>());
  }
  return shifted({randn(shape, model.options(), generator), mean, std});
}

Tensor bernoulli(const Tensor& probabilities, const Generator& generator) {
  return sample_bernoulli("bernoulli", probabilities, probabilities.shape(), generator);
}

const Tensor& uniform_(const Tensor& tensor, double from, double to, const Generator& generator) {
  fill_uniform("uniform_", tensor, from, to, generator);
  return tensor;
}

const Tensor& normal_(const Tensor& tensor, double mean, double std, const Generator& generator) {
  fill_normal("normal_", tensor, mean, std, generator);
  return tensor;
}

const Tensor& bernoulli_(const Tensor& tensor, const Operand& p, const Generator& generator) {
  if (p.is_tensor()) {
    PLAIT_CHECK(broadcasts_to(p.tensor().shape(), tensor.shape()),
                "bernoulli_: expected p to broadcast to {}, but got shape {}", tensor.shape(),
                p.tensor().shape());
    return tensor.copy_(sample_bernoulli("bernoulli_", p.tensor(), tensor.shape(), generator));
  }
  const auto probability = p.scalar().as<double>();
  check_probability("bernoulli_", probability);
  sample_into(tensor, BernoulliAttributes{{}, bernoulli_threshold(probability)}, generator);
  return tensor;
}

const Tensor& random_(const Tensor& tensor, int64_t from, std::optional<int64_t> to,
                      const Generator& generator) {
  fill_integers("random_", tensor, from, to, generator);
  return tensor;
}

Tensor bernoulli(const Tensor& input, double p, const Generator& generator) {
  return bernoulli_(empty_like(input), p, generator);
}

}  // namespace plait
