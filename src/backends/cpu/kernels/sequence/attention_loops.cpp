#include "backends/cpu/kernels/sequence/attention_loops.h"

#include <limits>

#include "backends/cpu/simd/typed_dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/kernels/sequence/attention_loops.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "backends/cpu/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {
namespace {

template <typename T>
constexpr auto kLanes = static_cast<int64_t>(hn::MaxLanes(hn::ScalableTag<T>()));

template <typename T>
T peak(const T* scores, int64_t count) {
  const hn::ScalableTag<T> d;
  auto largest = hn::LoadU(d, scores);
  for (int64_t i = kLanes<T>; i < count; i += kLanes<T>) {
    largest = hn::Max(largest, hn::LoadU(d, scores + i));
  }
  return hn::GetLane(hn::MaxOfLanes(d, largest));
}

template <typename T>
T exponentiate(T* scores, int64_t count, T shift, T factor) {
  const hn::ScalableTag<T> d;
  auto total = hn::Zero(d);
  for (int64_t i = 0; i < count; i += kLanes<T>) {
    const auto power = vector_exp(d, hn::Sub(hn::LoadU(d, scores + i), hn::Set(d, shift)));
    const auto weight = hn::Mul(power, hn::Set(d, factor));
    hn::StoreU(weight, d, scores + i);
    total = hn::Add(total, weight);
  }
  return hn::GetLane(hn::SumOfLanes(d, total));
}

template <typename T>
void differentiate(T* grads, const T* weights, int64_t count, T offset) {
  const hn::ScalableTag<T> d;
  for (int64_t i = 0; i < count; i += kLanes<T>) {
    const auto centered = hn::Sub(hn::LoadU(d, grads + i), hn::Set(d, offset));
    hn::StoreU(hn::Mul(hn::LoadU(d, weights + i), centered), d, grads + i);
  }
}

template <typename T>
void drop(T* values, const uint32_t* draws, int64_t count, uint64_t threshold, T factor) {
  const auto limit = static_cast<uint32_t>(threshold);
  const T otherwise = threshold > limit ? factor : 0;
  for (int64_t i = 0; i < count; ++i) values[i] *= draws[i] < limit ? factor : otherwise;
}

template <typename T>
constexpr T kHidden = -std::numeric_limits<T>::infinity();

template <typename T>
void hide(T* HWY_RESTRICT scores, const uint8_t* seen, int64_t count) {
  for (int64_t i = 0; i < count; ++i) scores[i] = seen[i] != 0 ? scores[i] : kHidden<T>;
}

template <typename T>
void add(T* scores, const T* terms, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    scores[i] = terms[i] == kHidden<T> ? terms[i] : scores[i] + terms[i];
  }
}

template <typename T>
void scale(T* to, const T* from, int64_t count, T factor) {
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) to[i] = from[i] * factor;
}

template <typename T>
ScoreLoops<T> score_loops() {
  static_assert(kScoreLanes % kLanes<T> == 0);
  return {peak<T>, exponentiate<T>, differentiate<T>, drop<T>, hide<T>, add<T>, scale<T>};
}

PLAIT_INSTANTIATE_FLOATS(score_loops)

}  // namespace
}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::cpu {
namespace {

PLAIT_EXPORT_FLOATS(score_loops)

}  // namespace

template <typename T>
ScoreLoops<T> ScoreLoops<T>::find() {
  return dispatched_score_loops<T>()();
}

template struct ScoreLoops<float>;
template struct ScoreLoops<double>;

}  // namespace plait::cpu
#endif
