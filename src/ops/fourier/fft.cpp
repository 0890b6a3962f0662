// The transforms' arguments, and the frequencies of their results.

#include <numeric>
#include <string_view>
#include <utility>

#include "core/check.h"
#include "core/layout.h"
#include "ops/dtypes.h"
#include "ops/fourier/transform.h"
#include "ops/pointwise/pointwise.h"
#include "plait/ops/complex.h"
#include "plait/ops/creation.h"
#include "plait/ops/fourier.h"
#include "plait/ops/rearrange.h"
#include "plait/ops/views.h"

namespace plait {
namespace {

/// Each is the same along one, two or any number of dimensions.
struct Family {
  FourierKind kind;
  bool inverse;
};
constexpr Family kFft{FourierKind::Complex, false};
constexpr Family kIfft{FourierKind::Complex, true};
constexpr Family kRfft{FourierKind::FromReal, false};
constexpr Family kIrfft{FourierKind::ToReal, true};
constexpr Family kHfft{FourierKind::ToReal, false};
constexpr Family kIhfft{FourierKind::FromReal, true};

FourierDivisor divisor_of(FftNorm norm, bool inverse) {
  if (norm == FftNorm::Ortho) return FourierDivisor::RootOfLength;
  return inverse == (norm == FftNorm::Backward) ? FourierDivisor::Length : FourierDivisor::One;
}

Dims last_dims(int64_t count, int64_t rank) {
  Dims dims = Dims::filled(count, 0);
  std::iota(dims.begin(), dims.end(), rank - count);
  return dims;
}

/// Not negative, and each at most once.
Dims checked_dims(std::string_view op, Dims dims, int64_t rank) {
  PLAIT_CHECK_AS(IndexError, rank > 0 || dims.empty(),
                 "{}: expected at least one dimension, but got none", op);
  [[maybe_unused]] const DimSet distinct(op, dims, rank);
  for (int64_t& dim : dims) dim = wrap_dim(op, dim, rank);
  return dims;
}

/// A length of -1 stands for the one that the input has.
Tensor transform(std::string_view op, Family family, const Tensor& input, const Dims& dims,
                 const Dims& lengths, FftNorm norm) {
  const bool is_real = !is_complex(input.dtype());
  PLAIT_CHECK_AS(TypeError, is_real || family.kind != FourierKind::FromReal,
                 "{}: expected a real input, but got {}", op, input.dtype());
  PLAIT_CHECK(!dims.empty() || family.kind == FourierKind::Complex,
              "{}: expected at least one dimension to transform, but got none", op);
  const DType precision =
      complex_dtype(is_differentiable(input.dtype()) ? input.dtype() : get_default_dtype());
  if (dims.empty()) return input.to(precision).clone();

  // All frequencies of a real input follow from half of them.
  const FourierKind kind =
      is_real && family.kind == FourierKind::Complex ? FourierKind::FromReal : family.kind;
  FourierAttributes fourier{.kind = kind,
                            .inverse = family.inverse,
                            .divisor = divisor_of(norm, family.inverse),
                            .dims = checked_dims(op, dims, input.dim())};
  Tensor source = input;
  for (size_t i = 0; i < dims.size(); ++i) {
    const int64_t dim = fourier.dims[i];
    const int64_t size = input.shape()[dim];
    const bool takes_half = i + 1 == dims.size() && family.kind == FourierKind::ToReal;
    const bool gives_half = i + 1 == dims.size() && family.kind == FourierKind::FromReal;
    const int64_t length = lengths[i] != -1 ? lengths[i] : takes_half ? 2 * (size - 1) : size;
    PLAIT_CHECK(length > 0, "{}: expected a positive length along dimension {}, but got {}", op,
                dim, length);
    const int64_t used = takes_half ? length / 2 + 1 : length;
    if (size > used) source = narrow(source, dim, 0, used);
    fourier.lengths.push_back(length);
    fourier.sizes.push_back(gives_half ? length / 2 + 1 : length);
  }
  source =
      fourier.takes_pairs() ? view_as_real(source.to(precision)) : source.to(real_dtype(precision));
  const Tensor result = apply_fourier(std::move(fourier), source);
  return kind == FourierKind::ToReal ? result : view_as_complex(result);
}

Tensor along_one(std::string_view op, Family family, const Tensor& input, std::optional<int64_t> n,
                 int64_t dim, FftNorm norm) {
  PLAIT_CHECK(n.value_or(1) > 0, "{}: expected a positive n, but got {}", op, *n);
  return transform(op, family, input, dim, n.value_or(-1), norm);
}

Tensor along_many(std::string_view op, Family family, const Tensor& input,
                  const std::optional<Dims>& s, const std::optional<Dims>& dim, FftNorm norm) {
  PLAIT_CHECK(!s || !dim || s->size() == dim->size(),
              "{}: expected a length for each of the dimensions {}, but got {}", op, *dim, *s);
  PLAIT_CHECK(!s || dim || s->rank() <= input.dim(), "{}: expected at most {} lengths, but got {}",
              op, input.dim(), *s);
  const Dims dims = dim ? *dim : last_dims(s ? s->rank() : input.dim(), input.dim());
  return transform(op, family, input, dims, s ? *s : Dims::filled(dims.size(), -1), norm);
}

/// Of whole periods in `n` samples.
Tensor frequencies(std::string_view op, int64_t count, int64_t first_negative, int64_t n, double d,
                   const TensorOptions& options) {
  static const Pointwise kFrequency("fftfreq", Rule::First, 4, [](const Variables& v) {
    return Formula{where(v.in[0] < v.in[1], v.in[0], v.in[0] - v.in[2]) / v.in[3]};
  });
  PLAIT_CHECK(n >= 0, "{}: expected at least 0 samples, but got {}", op, n);
  const DType dtype = options.dtype.value_or(get_default_dtype());
  check_floating(op, real_dtype(dtype));
  const Tensor index = arange(count, {.dtype = DType::Float64, .device = options.device});
  const Tensor result = kFrequency
                            .with_result(ResultSpec::contiguous(count, real_dtype(dtype)),
                                         {index, first_negative, n, static_cast<double>(n) * d})
                            .to(dtype);
  if (options.requires_grad) result.requires_grad_();
  return result;
}

Tensor shifted(std::string_view op, const Tensor& input, const std::optional<Dims>& dim,
               bool is_inverse) {
  const Dims dims = checked_dims(op, dim ? *dim : last_dims(input.dim(), input.dim()), input.dim());
  Dims shifts;
  for (const int64_t each : dims) shifts.push_back(input.shape()[each] / (is_inverse ? -2 : 2));
  return dims.empty() ? input.clone() : roll(input, shifts, dims);
}

}  // namespace

Tensor fft(const Tensor& input, std::optional<int64_t> n, int64_t dim, FftNorm norm) {
  return along_one("fft", kFft, input, n, dim, norm);
}

Tensor fft2(const Tensor& input, const std::optional<Dims>& s, const Dims& dim, FftNorm norm) {
  return along_many("fft2", kFft, input, s, dim, norm);
}

Tensor fftn(const Tensor& input, const std::optional<Dims>& s, const std::optional<Dims>& dim,
            FftNorm norm) {
  return along_many("fftn", kFft, input, s, dim, norm);
}

Tensor ifft(const Tensor& input, std::optional<int64_t> n, int64_t dim, FftNorm norm) {
  return along_one("ifft", kIfft, input, n, dim, norm);
}

Tensor ifft2(const Tensor& input, const std::optional<Dims>& s, const Dims& dim, FftNorm norm) {
  return along_many("ifft2", kIfft, input, s, dim, norm);
}

Tensor ifftn(const Tensor& input, const std::optional<Dims>& s, const std::optional<Dims>& dim,
             FftNorm norm) {
  return along_many("ifftn", kIfft, input, s, dim, norm);
}

Tensor rfft(const Tensor& input, std::optional<int64_t> n, int64_t dim, FftNorm norm) {
  return along_one("rfft", kRfft, input, n, dim, norm);
}

Tensor rfft2(const Tensor& input, const std::optional<Dims>& s, const Dims& dim, FftNorm norm) {
  return along_many("rfft2", kRfft, input, s, dim, norm);
}

Tensor rfftn(const Tensor& input, const std::optional<Dims>& s, const std::optional<Dims>& dim,
             FftNorm norm) {
  return along_many("rfftn", kRfft, input, s, dim, norm);
}

Tensor irfft(const Tensor& input, std::optional<int64_t> n, int64_t dim, FftNorm norm) {
  return along_one("irfft", kIrfft, input, n, dim, norm);
}

Tensor irfft2(const Tensor& input, const std::optional<Dims>& s, const Dims& dim, FftNorm norm) {
  return along_many("irfft2", kIrfft, input, s, dim, norm);
}

Tensor irfftn(const Tensor& input, const std::optional<Dims>& s, const std::optional<Dims>& dim,
              FftNorm norm) {
  return along_many("irfftn", kIrfft, input, s, dim, norm);
}

Tensor hfft(const Tensor& input, std::optional<int64_t> n, int64_t dim, FftNorm norm) {
  return along_one("hfft", kHfft, input, n, dim, norm);
}

Tensor hfft2(const Tensor& input, const std::optional<Dims>& s, const Dims& dim, FftNorm norm) {
  return along_many("hfft2", kHfft, input, s, dim, norm);
}

Tensor hfftn(const Tensor& input, const std::optional<Dims>& s, const std::optional<Dims>& dim,
             FftNorm norm) {
  return along_many("hfftn", kHfft, input, s, dim, norm);
}

Tensor ihfft(const Tensor& input, std::optional<int64_t> n, int64_t dim, FftNorm norm) {
  return along_one("ihfft", kIhfft, input, n, dim, norm);
}

Tensor ihfft2(const Tensor& input, const std::optional<Dims>& s, const Dims& dim, FftNorm norm) {
  return along_many("ihfft2", kIhfft, input, s, dim, norm);
}

Tensor ihfftn(const Tensor& input, const std::optional<Dims>& s, const std::optional<Dims>& dim,
              FftNorm norm) {
  return along_many("ihfftn", kIhfft, input, s, dim, norm);
}

Tensor fftfreq(int64_t n, double d, const TensorOptions& options) {
  return frequencies("fftfreq", n, n - n / 2, n, d, options);
}

Tensor rfftfreq(int64_t n, double d, const TensorOptions& options) {
  return frequencies("rfftfreq", n / 2 + 1, n / 2 + 1, n, d, options);
}

Tensor fftshift(const Tensor& input, const std::optional<Dims>& dim) {
  return shifted("fftshift", input, dim, /*is_inverse=*/false);
}

Tensor ifftshift(const Tensor& input, const std::optional<Dims>& dim) {
  return shifted("ifftshift", input, dim, /*is_inverse=*/true);
}

}  // namespace plait
