// Plans from DUCC's passes. This is the only file that sees DUCC. It uses classes that are not in
// DUCC's documented interface, so look here when the version in cmake/ducc.cmake changes.

#include <cstddef>
#include <memory>
#include <type_traits>
#include <typeindex>
#include <utility>

#include "backends/cpu/ducc/plan.h"
#include "backends/cpu/ducc/split.h"
#include "backends/cpu/ducc/vector.h"

// These stand in for DUCC's vector types. It compiles each pass for every width that exists, and
// plait uses only the widest.
#define DUCC0_SIMD_H
namespace ducc0 {

template <typename T>
class native_simd {
 public:
  native_simd() = default;
  native_simd(T value) : lanes_(value - Lanes{}) {}

  static constexpr size_t size() { return plait::cpu::ducc::kLanes<T>; }
  T& operator[](size_t lane) { return reinterpret_cast<T*>(&lanes_)[lane]; }
  T operator[](size_t lane) const { return lanes_[lane]; }

  friend native_simd operator-(native_simd a) { return native_simd(-a.lanes_); }
  friend native_simd operator+(native_simd a, native_simd b) { return a += b; }
  friend native_simd operator-(native_simd a, native_simd b) { return a -= b; }
  friend native_simd operator*(native_simd a, native_simd b) { return a *= b; }
  native_simd& operator+=(native_simd other) { return *this = native_simd(lanes_ + other.lanes_); }
  native_simd& operator-=(native_simd other) { return *this = native_simd(lanes_ - other.lanes_); }
  native_simd& operator*=(native_simd other) { return *this = native_simd(lanes_ * other.lanes_); }

 private:
  using Lanes = plait::cpu::ducc::Vector<T>;
  explicit native_simd(Lanes lanes) : lanes_(lanes) {}

  Lanes lanes_;
};

template <typename T, size_t kWidth>
inline constexpr bool simd_exists = kWidth == native_simd<T>::size();

template <typename T, size_t kWidth>
struct simd_select {
  using type = native_simd<T>;
};

}  // namespace ducc0

#include <ducc0/fft/fft1d_impl.h>

namespace plait::cpu::ducc {
namespace {

using namespace ducc0::detail_fft;  // NOLINT(google-build-using-namespace)

/// Lets DUCC's passes for real values and for prime lengths use a Split for their inner transform.
template <typename T>
class SplitPass final : public cfftpass<T> {
 public:
  SplitPass(size_t length, const Troots<T>& roots)
      : split_(static_cast<int64_t>(length), [&](int64_t i) {
          const ducc0::Cmplx<T> root = (*roots)[roots->size() / length * i];
          return std::complex<T>(root.r, root.i);
        }) {}

  size_t bufsize() const override { return 0; }
  size_t footprint() const override { return split_.bytes(); }
  bool needs_copy() const override { return true; }
  void* exec(const std::type_index& /*type*/, void* line, void* copy, void* /*buffer*/,
             bool forward, size_t /*threads*/) const override {
    split_.run(static_cast<T*>(line), static_cast<T*>(copy), !forward);
    return copy;
  }

 private:
  Split<T> split_;
};

/// The pass for one factor of a length, between the products of the factors before and after it.
template <typename T>
Tcpass<T> complex_pass(size_t before, size_t after, size_t factor, const Troots<T>& roots,
                       bool is_single_line) {
  if (is_single_line && Split<T>::rows_for(static_cast<int64_t>(factor)) > 1) {
    return std::make_shared<SplitPass<T>>(factor, roots);
  }
  if (factor == 1) return std::make_shared<cfftp1<T>>();
  if (factor == 2) return std::make_shared<cfftp2<T>>(before, after, roots);
  if (factor == 3) return std::make_shared<cfftp3<T>>(before, after, roots);
  if (factor == 4) return std::make_shared<cfftp4<T>>(before, after, roots);
  if (factor == 5) return std::make_shared<cfftp5<T>>(before, after, roots);
  if (factor == 7) return std::make_shared<cfftp7<T>>(before, after, roots);
  if (factor == 8) return std::make_shared<cfftp8<T>>(before, after, roots);
  if (factor == 11) return std::make_shared<cfftp11<T>>(before, after, roots);
  if (cfftpass<T>::factorize(factor).size() > 1) {
    return std::make_shared<cfft_multipass<T>>(before, after, factor, roots);
  }
  if (factor < 110) return std::make_shared<cfftpg<T>>(before, after, factor, roots);
  return std::make_shared<cfftpblue<T>>(before, after, factor, roots, is_single_line);
}

}  // namespace
}  // namespace plait::cpu::ducc

namespace ducc0::detail_fft {

template <>
Tcpass<float> cfftpass<float>::make_pass(size_t before, size_t after, size_t factor,
                                         const Troots<float>& roots, bool is_single_line) {
  return plait::cpu::ducc::complex_pass<float>(before, after, factor, roots, is_single_line);
}

template <>
Tcpass<double> cfftpass<double>::make_pass(size_t before, size_t after, size_t factor,
                                           const Troots<double>& roots, bool is_single_line) {
  return plait::cpu::ducc::complex_pass<double>(before, after, factor, roots, is_single_line);
}

}  // namespace ducc0::detail_fft

namespace plait::cpu::ducc {
namespace {

/// `Number` is what the pass computes with: real or complex, and with lanes or without.
template <typename Pass, typename Number>
class PassPlan final : public Plan {
 public:
  PassPlan(std::shared_ptr<Pass> pass, const PlanKey& key) : pass_(std::move(pass)), key_(key) {}

  int64_t bytes() const override { return static_cast<int64_t>(pass_->footprint()); }
  int64_t work_size() const override {
    return (key_.length + static_cast<int64_t>(pass_->bufsize())) * (key_.is_real ? 1 : 2);
  }
  void* run(void* data, void* work, bool inverse) const override {
    return pass_->exec(tidx<Number*>(), data, work, static_cast<Number*>(work) + key_.length,
                       !inverse);
  }

 private:
  std::shared_ptr<Pass> pass_;
  PlanKey key_;
};

/// For a single line, both of these go through a complex transform, which can be split.
template <typename T>
Trpass<T> real_pass(size_t length, bool is_single_line) {
  if (!is_single_line) return rfftpass<T>::make_pass(length);
  const auto roots = std::make_shared<const ducc0::UnityRoots<T, ducc0::Cmplx<T>>>(length);
  if (length % 2 == 0) return std::make_shared<rfftp_complexify<T>>(length, roots, true);
  return std::make_shared<rfftpblue<T>>(1, 1, length, roots, true);
}

template <typename T, typename Number>
std::shared_ptr<const Plan> plan_of(const PlanKey& key) {
  const auto length = static_cast<size_t>(key.length);
  if (key.is_real) {
    return std::make_shared<PassPlan<rfftpass<T>, Number>>(real_pass<T>(length, !key.has_lanes),
                                                           key);
  }
  return std::make_shared<PassPlan<cfftpass<T>, ducc0::Cmplx<Number>>>(
      cfftpass<T>::make_pass(length, !key.has_lanes), key);
}

template <typename T>
std::shared_ptr<const Plan> plan_of(const PlanKey& key) {
  return key.has_lanes ? plan_of<T, ducc0::native_simd<T>>(key) : plan_of<T, T>(key);
}

}  // namespace

std::shared_ptr<const Plan> make_plan(const PlanKey& key) {
  return key.is_double ? plan_of<double>(key) : plan_of<float>(key);
}

}  // namespace plait::cpu::ducc
