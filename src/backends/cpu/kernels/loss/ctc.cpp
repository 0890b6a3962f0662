// Connectionist temporal classification, by the forward and backward sums of Graves et al. (2006).
// A sample's states are its labels, with a blank before, between and after them.

#include "ops/attributes/ctc.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>
#include <vector>

#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/kernels/staging.h"
#include "backends/cpu/runtime/threads.h"
#include "core/check.h"
#include "core/dispatch.h"

namespace plait::cpu {
namespace {

template <typename T>
constexpr T kImpossible = -std::numeric_limits<T>::infinity();

template <typename T>
T log_sum(T a, T b, T c) {
  if (a < b) std::swap(a, b);
  if (a < c) std::swap(a, c);
  if (a == kImpossible<T>) return a + b + c;
  return a + std::log(1 + std::exp(b - a) + std::exp(c - a));
}

template <typename T>
class Alignments {
 public:
  /// `stride` leads from one step's log-probabilities to the next.
  Alignments(const T* log_probs, int64_t stride, int64_t steps, std::vector<int64_t> states)
      : log_probs_(log_probs),
        stride_(stride),
        steps_(steps),
        states_(std::move(states)),
        count_(std::ssize(states_)),
        forward_((steps + 1) * count_ * int64_t{sizeof(T)}) {
    std::fill_n(before(0), count_, kImpossible<T>);
    before(0)[0] = 0;
    for (int64_t t = 0; t < steps; ++t) {
      for (int64_t s = 0; s < count_; ++s) before(t + 1)[s] = arriving(before(t), s, -1) + at(t, s);
    }
  }

  T log_likelihood() const { return arriving(before(steps_), count_ - 1, -1); }

  /// Subtracts the probability that each class is emitted at each step.
  void subtract_occupancy(T* gradient) const {
    const T total = log_likelihood();
    std::vector<T> after(count_, kImpossible<T>);
    after.back() = 0;
    for (int64_t t = steps_ - 1; t >= 0; --t) {
      for (int64_t s = 0; s < count_; ++s) {
        const T rest = arriving(after.data(), s, 1);
        gradient[t * stride_ + states_[s]] -= std::exp(before(t + 1)[s] + rest - total);
        after[s] = rest + at(t, s);
      }
    }
  }

 private:
  T at(int64_t step, int64_t state) const { return log_probs_[step * stride_ + states_[state]]; }
  /// The log-probability of each state once all earlier steps are taken.
  T* before(int64_t step) const { return forward_.data<T>() + step * count_; }

  /// A state is reached from itself, from its neighbour, or over a blank from another label.
  T arriving(const T* from, int64_t state, int64_t direction) const {
    const auto exists = [&](int64_t s) { return s >= 0 && s < count_; };
    const int64_t near = state + direction;
    const int64_t far = near + direction;
    return log_sum(from[state], exists(near) ? from[near] : kImpossible<T>,
                   exists(far) && states_[far] != states_[state] ? from[far] : kImpossible<T>);
  }

  const T* log_probs_;
  int64_t stride_;
  int64_t steps_;
  std::vector<int64_t> states_;
  int64_t count_;
  Scratch forward_;
};

std::vector<int64_t> states_of(const CtcAttributes& attributes, const int64_t* labels,
                               int64_t sample, int64_t classes) {
  std::vector<int64_t> states(2 * attributes.label_counts[sample] + 1, attributes.blank);
  for (int64_t i = 0; i < attributes.label_counts[sample]; ++i) {
    const int64_t label = labels[attributes.first_labels[sample] + i];
    PLAIT_CHECK(label >= 0 && label < classes, "ctc_loss: expected targets in [0, {}), but got {}",
                classes, label);
    states[2 * i + 1] = label;
  }
  return states;
}

void ctc(const CtcAttributes& attributes, ViewSpan inputs, ViewSpan outputs) {
  const DType dtype = inputs[0].dtype;
  const int64_t samples = inputs[0].shape[1];
  const int64_t classes = inputs[0].shape[2];
  const StagedInput log_probs(inputs[0], dtype);
  const StagedInput labels(inputs[1], DType::Int64);
  std::vector<std::vector<int64_t>> states(samples);
  for (int64_t n = 0; n < samples; ++n) {
    states[n] = states_of(attributes, labels.data<int64_t>(), n, classes);
  }
  const StagedOutput losses(outputs[0], dtype);
  const StagedOutput gradient(outputs[1], dtype);
  if (outputs[1].numel() > 0) fill(gradient.view(), 0);
  dispatch_float(dtype, [&]<typename T>() {
    parallel_for(samples, 1, [&](int64_t begin, int64_t end) {
      for (int64_t n = begin; n < end; ++n) {
        const Alignments<T> alignments(log_probs.data<T>() + n * classes, samples * classes,
                                       attributes.steps[n], std::move(states[n]));
        const bool dropped = attributes.zero_infinity && std::isinf(alignments.log_likelihood());
        losses.data<T>()[n] = dropped ? 0 : -alignments.log_likelihood();
        if (dropped || !attributes.with_gradient) continue;
        alignments.subtract_occupancy(gradient.data<T>() + n * classes);
      }
    });
  });
  losses.commit();
  gradient.commit();
}

const KernelRegistration<CtcAttributes, ctc> kCtc;

}  // namespace
}  // namespace plait::cpu
