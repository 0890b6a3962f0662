// Scaling and squaring with a Padé approximant, after N. J. Higham, "The scaling and squaring
// method for the matrix exponential revisited" (2005). It is a kernel because values decide its
// steps.

#include <array>

#include "backends/cpu/kernels/linalg/elimination.h"

namespace plait::cpu {
namespace {

struct Approximant {
  int degree;
  /// The largest 1-norm for which its error is below rounding.
  double reach;
};

constexpr std::array<Approximant, 3> kForFloat = {{{3, 0.4258}, {5, 1.880}, {7, 3.925}}};
constexpr std::array<Approximant, 4> kForDouble = {
    {{3, 0.01495}, {5, 0.2539}, {7, 0.9504}, {13, 5.371}}};

template <typename T>
class Exponential {
 public:
  explicit Exponential(int64_t n) : n_(n), size_(n * n), buffer_(7 * size_), pivots_(n) {}

  void compute(const T* input, T* result) const {
    const double norm = one_norm(input);
    if (!std::isfinite(norm)) return fill_with_nan(result, size_);
    const auto [degree, reach] = approximant_for(norm);
    const int squarings = norm > reach ? static_cast<int>(std::ceil(std::log2(norm / reach))) : 0;
    const auto scale = static_cast<Real<T>>(std::ldexp(1.0, -squarings));

    T* a = slot(0);
    std::transform(input, input + size_, a, [&](T value) { return value * scale; });
    multiply(a, a, slot(1));
    for (int power = 2; power <= std::min(degree / 2, 3); ++power) {
      multiply(slot(power - 1), slot(1), slot(power));
    }
    // The approximant is (even + odd) / (even - odd).
    T* even = slot(4);
    T* odd = slot(5);
    sum_alternate_terms(degree, 1, even);
    multiply(a, even, odd);
    sum_alternate_terms(degree, 0, even);
    T* x = squarings % 2 == 0 ? result : a;
    for (int64_t i = 0; i < size_; ++i) {
      x[i] = even[i] + odd[i];
      even[i] -= odd[i];
    }
    factor_lu(even, n_, n_, pivots_.data());
    exchange_rows(x, n_, n_, pivots_.data(), n_, /*backwards=*/false);
    solve_triangle(even, {.has_unit_diagonal = true}, n_, x, n_);
    solve_triangle(even, {.upper = true}, n_, x, n_);
    for (int i = 0; i < squarings; ++i) {
      T* square = x == a ? result : a;
      multiply(x, x, square);
      x = square;
    }
  }

 private:
  /// Slots 1 to 3 hold the powers of A^2.
  T* slot(int64_t index) const { return buffer_.data() + index * size_; }

  static Approximant approximant_for(double norm) {
    const auto all = sizeof(Real<T>) == 4 ? std::span<const Approximant>(kForFloat) : kForDouble;
    return *std::find_if(all.begin(), all.end() - 1,
                         [&](const Approximant& one) { return norm <= one.reach; });
  }

  double one_norm(const T* a) const {
    double largest = 0;
    for (const T* column = a; column != a + size_; column += n_) {
      double sum = 0;
      for (int64_t i = 0; i < n_; ++i) sum += std::abs(column[i]);
      if (std::isnan(sum)) return sum;
      largest = std::max(largest, sum);
    }
    return largest;
  }

  void multiply(const T* a, const T* b, T* product) const {
    if (n_ > kTinySize / 4) {
      static const Routine kMultiply = routine<T>("gemm");
      return kMultiply('N', 'N', n_, n_, n_, T(1), a, n_, b, n_, T(0), product, n_);
    }
    for (int64_t j = 0; j < n_; ++j) {
      for (int64_t i = 0; i < n_; ++i) {
        T sum = 0;
        for (int64_t k = 0; k < n_; ++k) sum += a[i + k * n_] * b[k + j * n_];
        product[i + j * n_] = sum;
      }
    }
  }

  /// The polynomial in A^2 that has every other coefficient of the numerator, from `first` on.
  void sum_alternate_terms(int degree, int first, T* sum) const {
    std::array<Real<T>, 7> weights{};
    double coefficient = 1;
    for (int k = 0; k <= degree; ++k) {
      if (k % 2 == first) weights[k / 2] = static_cast<Real<T>>(coefficient);
      coefficient *= static_cast<double>(degree - k) / ((2 * degree - k) * (k + 1));
    }
    const auto add_powers = [&](const Real<T>* factors, T* total) {
      for (int power = 1; power <= std::min(degree / 2, 3); ++power) {
        const T* term = slot(power);
        for (int64_t i = 0; i < size_; ++i) total[i] += factors[power] * term[i];
      }
    };
    const bool has_high_terms = degree > 7;
    std::fill_n(has_high_terms ? slot(6) : sum, size_, T(0));
    if (has_high_terms) {
      add_powers(&weights[3], slot(6));
      multiply(slot(3), slot(6), sum);
    }
    add_powers(weights.data(), sum);
    for (int64_t i = 0; i < size_; i += n_ + 1) sum[i] += weights[0];
  }

  int64_t n_;
  int64_t size_;
  Buffer<T> buffer_;
  Buffer<int32_t> pivots_;
};

void matrix_exp(const MatrixExpAttributes& attributes, ViewSpan inputs, ViewSpan outputs) {
  // The exponential of the transpose is the transpose of the exponential, so rows serve as columns.
  const bool is_complex = attributes.is_complex;
  const auto a = Matrices::to_read(transposed(inputs[0], is_complex), is_complex);
  const auto result = Matrices::to_write(transposed(outputs[0], is_complex), is_complex);
  dispatch_elements(outputs[0].dtype, is_complex, [&]<typename T>() {
    for_matrices(a.count, work_of(a.rows, a.rows, 8 * a.rows), [&](int64_t begin, int64_t end) {
      const Exponential<T> exponential(a.rows);
      for (int64_t i = begin; i < end; ++i) exponential.compute(a.at<T>(i), result.at<T>(i));
    });
  });
  result.commit();
}

const KernelRegistration<MatrixExpAttributes, matrix_exp> kMatrixExp;

}  // namespace
}  // namespace plait::cpu
