#include "backends/cpu/kernels/linalg/matrices.h"

namespace plait::cpu {
namespace {

using Driver = LstsqAttributes::Driver;

/// Solves problems of one size: an m by n matrix, with k right-hand sides.
template <typename T>
class LeastSquares {
 public:
  LeastSquares(const LstsqAttributes& attributes, int64_t m, int64_t n, int64_t k)
      : driver_(attributes.driver),
        rcond_(static_cast<Real<T>>(attributes.rcond)),
        m_(m),
        n_(n),
        k_(k),
        step_(std::max(m, n)),
        sides_(step_ * std::max<int64_t>(k, 1)),
        // The most that any driver documents, for up to 32 levels of division.
        integers_(n + 107 * std::min(m, n)),
        reals_(kIsComplex<T> ? 316 * std::min(m, n) + (n + 77) * (k + 2) + 676 : 0) {}

  /// Returns the info. `a` is overwritten.
  int32_t solve(T* a, const T* b, T* x, int64_t& rank, Real<T>* singular_values) {
    if (!all_finite(a, m_ * n_)) {
      fill_with_nan(x, n_ * k_);
      return kNotFinite;
    }
    // LAPACK finds neither rank nor singular values unless it has a right-hand side.
    std::fill_n(sides_.data(), step_ * std::max<int64_t>(k_, 1), T(0));
    for (int64_t j = 0; j < k_; ++j) {
      if (all_finite(b + j * m_, m_)) std::copy_n(b + j * m_, m_, sides_.data() + j * step_);
    }
    if (driver_ == Driver::Gelsy) std::fill_n(integers_.data(), n_, 0);
    workspace_.run([&](T* work, int64_t length) { call(a, singular_values, work, length); });
    for (int64_t j = 0; j < k_; ++j) {
      std::copy_n(sides_.data() + j * step_, n_, x + j * n_);
      if (!all_finite(b + j * m_, m_)) fill_with_nan(x + j * n_, n_);
    }
    rank = rank_;
    return info_;
  }

 private:
  void call(T* a, Real<T>* singular_values, T* work, int64_t length) {
    static const Routine kGels = routine<T>("gels");
    static const Routine kGelsy = routine<T>("gelsy");
    static const Routine kGelsd = routine<T>("gelsd");
    static const Routine kGelss = routine<T>("gelss");
    const int64_t k = std::max<int64_t>(k_, 1);
    const auto run = [&](const Routine& driver, auto* found, auto... last) {
      if constexpr (kIsComplex<T>) {
        driver(m_, n_, k, a, m_, sides_.data(), step_, found, rcond_, &rank_, work, length,
               reals_.data(), last...);
      } else {
        driver(m_, n_, k, a, m_, sides_.data(), step_, found, rcond_, &rank_, work, length,
               last...);
      }
    };
    switch (driver_) {
      case Driver::Gels:
        return kGels('N', m_, n_, k, a, m_, sides_.data(), step_, work, length, &info_);
      case Driver::Gelsy:
        return run(kGelsy, integers_.data(), &info_);
      case Driver::Gelsd:
        return run(kGelsd, singular_values, integers_.data(), &info_);
      case Driver::Gelss:
        return run(kGelss, singular_values, &info_);
    }
  }

  Driver driver_;
  Real<T> rcond_;
  int64_t m_, n_, k_, step_;
  Buffer<T> sides_;
  Buffer<int32_t> integers_;
  Buffer<Real<T>> reals_;
  Workspace<T> workspace_;
  int32_t rank_ = 0;
  int32_t info_ = 0;
};

void lstsq(const LstsqAttributes& attributes, ViewSpan inputs, ViewSpan outputs) {
  const auto a = Matrices::to_destroy(inputs[0], attributes.is_complex);
  const int64_t least = std::min(a.rows, a.columns);
  if (least == 0) {
    for (const TensorView& output : outputs) {
      if (output.numel() > 0) fill(output, 0);
    }
    return;
  }
  const auto b = Matrices::to_read(inputs[1], attributes.is_complex);
  const auto x = Matrices::to_write(outputs[0], attributes.is_complex);
  const StagedOutput rank(outputs[1], DType::Int64);
  const StagedOutput values(outputs[2], outputs[2].dtype);
  const StagedOutput info(outputs[3], DType::Int32);
  fill(rank.view(), 0);
  fill(values.view(), 0);
  const double work = work_of(a.rows, a.columns + b.columns, 16 * least);
  dispatch_elements(outputs[0].dtype, attributes.is_complex, [&]<typename T>() {
    for_matrices(a.count, work, [&](int64_t begin, int64_t end) {
      LeastSquares<T> solver(attributes, a.rows, a.columns, b.columns);
      for (int64_t i = begin; i < end; ++i) {
        info.data<int32_t>()[i] =
            solver.solve(a.at<T>(i), b.at<T>(i), x.at<T>(i), rank.data<int64_t>()[i],
                         values.data<Real<T>>() + i * least);
      }
    });
  });
  x.commit();
  rank.commit();
  values.commit();
  info.commit();
}

const KernelRegistration<LstsqAttributes, lstsq> kLstsq;

}  // namespace
}  // namespace plait::cpu
