#include <algorithm>

#include "backends/cpu/kernels/channel_order.h"
#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/kernels/normalization/softmax_loops.h"
#include "backends/cpu/kernels/staging.h"
#include "backends/cpu/runtime/threads.h"
#include "core/check.h"
#include "core/dispatch.h"
#include "ops/attributes/loss.h"

namespace plait::cpu {
namespace {

/// Samples are summed in chunks of this many, so that the thread count cannot change the rounding.
constexpr int64_t kChunkSamples = 8192;

/// Finds each sample's target in a dense (N, C, ...) array.
class Targets {
 public:
  Targets(const TensorView& targets, const Dims& shape, Order order, int64_t ignore_index)
      : targets_(targets, DType::Int64),
        count_(targets.numel()),
        classes_(shape[1]),
        positions_(order == Order::ChannelsLast || count_ == 0 ? 1 : count_ / shape[0]),
        ignore_index_(ignore_index) {}

  int64_t count() const { return count_; }

  /// Calls `body(sample, target, offset)` for the samples in [begin, end) that are not ignored.
  template <typename Body>
  void for_each(int64_t begin, int64_t end, const Body& body) const {
    const auto* targets = targets_.data<int64_t>();
    int64_t position = begin % positions_;
    int64_t image = (begin - position) * classes_;
    for (int64_t sample = begin; sample < end; ++sample) {
      const int64_t target = targets[sample];
      if (target != ignore_index_) {
        NllLossAttributes::check_target(target, classes_);
        body(sample, target, image + target * positions_ + position);
      }
      if (++position == positions_) {
        position = 0;
        image += classes_ * positions_;
      }
    }
  }

 private:
  StagedInput targets_;
  int64_t count_;
  int64_t classes_;
  int64_t positions_;
  int64_t ignore_index_;
};

struct Sums {
  double loss = 0;
  double weight = 0;
};

/// `losses` is null if only their sum is wanted.
template <typename T>
Sums pick_losses(const Targets& targets, const auto& pick, const T* weights, T* losses) {
  SmallVector<Sums, 4> chunks(ceil_div(targets.count(), kChunkSamples), Sums());
  parallel_for(std::ssize(chunks), 1, [&](int64_t first_chunk, int64_t last_chunk) {
    for (int64_t chunk = first_chunk; chunk < last_chunk; ++chunk) {
      const int64_t begin = chunk * kChunkSamples;
      const int64_t end = std::min(targets.count(), begin + kChunkSamples);
      Sums sums;
      targets.for_each(begin, end, [&](int64_t sample, int64_t target, int64_t offset) {
        const T weight = weights == nullptr ? T{1} : weights[target];
        const T loss = -pick.template operator()<T>(sample, offset) * weight;
        if (losses != nullptr) losses[sample] = loss;
        sums.loss += loss;
        sums.weight += weight;
      });
      chunks[chunk] = sums;
    }
  });
  Sums total;
  for (const Sums& sums : chunks) {
    total.loss += sums.loss;
    total.weight += sums.weight;
  }
  return total;
}

/// `pick<T>(sample, offset)` gives the log-probability of a sample's target.
void sum_losses(const NllLossAttributes& attributes, const Targets& targets,
                const TensorView& class_weights, ViewSpan outputs, const auto& pick) {
  const DType dtype = outputs[1].dtype;
  const StagedInput weights(class_weights, dtype);
  const StagedOutput loss(outputs[0], dtype);
  dispatch_float(dtype, [&]<typename T>() {
    T* losses = attributes.reduces ? nullptr : loss.data<T>();
    if (losses != nullptr) fill(loss.view(), 0);
    const Sums sums = pick_losses(targets, pick, weights.data<T>(), losses);
    if (attributes.reduces) {
      *loss.data<T>() = static_cast<T>(attributes.averages ? sums.loss / sums.weight : sums.loss);
    }
    *outputs[1].data<T>() = static_cast<T>(sums.weight);
  });
  loss.commit();
}

void nll_loss(const NllLossAttributes& attributes, ViewSpan inputs, ViewSpan outputs) {
  const Order order = nearest_order(inputs[0]);
  const StagedInput input(inputs[0], compute_dtype(inputs[0].dtype), order);
  sum_losses(
      attributes, {inputs[1], inputs[0].shape, order, attributes.ignore_index}, inputs[2], outputs,
      [&]<typename T>(int64_t /*sample*/, int64_t offset) { return input.data<T>()[offset]; });
}

void nll_loss_backward(const NllLossBackwardAttributes& attributes, ViewSpan inputs,
                       ViewSpan outputs) {
  const NllLossAttributes& forward = attributes.forward;
  const DType dtype = compute_dtype(outputs[0].dtype);
  const Order order = nearest_order(outputs[0]);
  const Targets targets(inputs[1], outputs[0].shape, order, forward.ignore_index);
  const StagedInput staged_weights(inputs[2], dtype);
  const StagedInput staged_grad(inputs[3], dtype);
  const StagedOutput staged_result(outputs[0], dtype, order);
  fill(staged_result.view(), 0);
  dispatch_float(dtype, [&]<typename T>() {
    const T* weights = staged_weights.data<T>();
    const T* grad = staged_grad.data<T>();
    T* result = staged_result.data<T>();
    const int64_t grad_step = forward.reduces ? 0 : 1;
    const T scale = forward.averages ? -1 / *inputs[4].data<T>() : -1;
    parallel_for(targets.count(), kChunkSamples, [&](int64_t begin, int64_t end) {
      targets.for_each(begin, end, [=](int64_t sample, int64_t target, int64_t offset) {
        const T weight = weights == nullptr ? T{1} : weights[target];
        result[offset] = grad[sample * grad_step] * scale * weight;
      });
    });
  });
  staged_result.commit();
}

template <typename Attributes>
bool has_long_rows(const Attributes& /*attributes*/, ViewSpan inputs, ViewSpan /*outputs*/) {
  return CrossEntropyAttributes::has_long_rows(inputs[0].shape, inputs[0].strides, inputs[0].dtype);
}

template <typename T>
void softmax_of_row(bool logarithm, const TensorView& scores, int64_t row, T* result) {
  run_softmax({.dtype = scores.dtype,
               .logarithm = logarithm,
               .along_rows = true,
               .rows = 1,
               .columns = scores.shape[1],
               .values = scores.data<T>() + row * scores.strides[0],
               .grad = nullptr,
               .result = result});
}

/// Its statistics are the log-probability of each row's target, and 0.
void cross_entropy(const CrossEntropyAttributes& attributes, ViewSpan inputs, ViewSpan outputs) {
  const TensorView& scores = inputs[0];
  const int64_t rows = scores.shape[0];
  const int64_t classes = scores.shape[1];
  const int64_t ignored = attributes.loss.ignore_index;
  const StagedInput staged_targets(inputs[1], DType::Int64);
  const std::span targets(staged_targets.data<int64_t>(), rows);
  for (const int64_t target : targets) {
    if (target != ignored)
      NllLossAttributes::check_target(target, classes, CrossEntropyAttributes::kName);
  }
  const StagedOutput statistics(outputs[2], scores.dtype);
  fill(statistics.view(), 0);
  dispatch_float(scores.dtype, [&]<typename T>() {
    T* picked = statistics.data<T>();
    parallel_for(rows, grain_for(4 * classes), [&](int64_t begin, int64_t end) {
      const Scratch row(classes * itemsize(scores.dtype));
      for (int64_t i = begin; i < end; ++i) {
        if (targets[i] == ignored) continue;
        softmax_of_row(true, scores, i, row.data<T>());
        picked[2 * i] = row.data<T>()[targets[i]];
      }
    });
  });
  sum_losses(attributes.loss, {inputs[1], scores.shape, Order::ChannelsLast, ignored}, inputs[2],
             outputs, [&]<typename T>(int64_t sample, int64_t /*offset*/) {
               return statistics.data<T>()[2 * sample];
             });
  statistics.commit();
}

void cross_entropy_backward(const CrossEntropyBackwardAttributes& attributes, ViewSpan inputs,
                            ViewSpan outputs) {
  const NllLossAttributes& loss = attributes.loss;
  const TensorView& scores = inputs[0];
  const int64_t classes = scores.shape[1];
  const StagedInput targets(inputs[1], DType::Int64);
  const StagedInput weights(inputs[2], scores.dtype);
  const StagedInput grad(inputs[3], scores.dtype);
  const StagedOutput result(outputs[0], scores.dtype);
  dispatch_float(scores.dtype, [&]<typename T>() {
    const T scale = loss.averages ? 1 / *inputs[4].data<T>() : 1;
    parallel_for(scores.shape[0], grain_for(4 * classes), [&](int64_t begin, int64_t end) {
      const Scratch scratch(classes * itemsize(scores.dtype));
      const T* chances = scratch.data<T>();
      for (int64_t i = begin; i < end; ++i) {
        const int64_t target = targets.data<int64_t>()[i];
        const bool counts = target != loss.ignore_index;
        if (counts) NllLossAttributes::check_target(target, classes, CrossEntropyAttributes::kName);
        const T weight = counts && inputs[2].defined ? weights.data<T>()[target] : 1;
        const T factor = counts ? grad.data<T>()[loss.reduces ? 0 : i] * scale * weight : 0;
        softmax_of_row(false, scores, i, scratch.data<T>());
        T* row = result.data<T>() + i * classes;
        for (int64_t j = 0; j < classes; ++j) row[j] = chances[j] * factor;
        if (counts) row[target] -= factor;
      }
    });
  });
  result.commit();
}

const KernelRegistration<CrossEntropyAttributes,
                         when<has_long_rows<CrossEntropyAttributes>, cross_entropy>>
    kCrossEntropy;
const KernelRegistration<
    CrossEntropyBackwardAttributes,
    when<has_long_rows<CrossEntropyBackwardAttributes>, cross_entropy_backward>>
    kCrossEntropyBackward;
const KernelRegistration<NllLossAttributes, nll_loss> kNllLoss;
const KernelRegistration<NllLossBackwardAttributes, nll_loss_backward> kNllLossBackward;

}  // namespace
}  // namespace plait::cpu
