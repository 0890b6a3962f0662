// With channels-last images, each tap serves a whole vector of channels.

#include "ops/attributes/roi_align.h"

#include <algorithm>
#include <limits>
#include <span>

#include "backends/cpu/kernels/detection/roi_taps.h"
#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/kernels/staging.h"
#include "backends/cpu/runtime/threads.h"
#include "backends/cpu/simd/typed_dispatch.h"
#include "core/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/kernels/detection/roi_align.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

/// One bin, for `kCount` vectors of channels. Several hide the time that each sum waits for itself.
template <bool kIsBackward, size_t kCount, class D, typename T>
HWY_INLINE void transfer(D d, std::span<const RoiTap<T>> rows, std::span<const RoiTap<T>> columns,
                         T* image, int64_t channel_stride, T* bin) {
  constexpr size_t kLanes = hn::MaxLanes(D());
  hn::Vec<D> values[kCount];  // NOLINT(*-avoid-c-arrays): std::array drops a vector's alignment
  for (size_t v = 0; v < kCount; ++v) {
    values[v] = kIsBackward ? hn::LoadU(d, bin + v * kLanes) : hn::Zero(d);
  }
  for (const RoiTap<T>& row : rows) {
    for (const RoiTap<T>& column : columns) {
      const auto weight = hn::Set(d, row.weight * column.weight);
      for (size_t v = 0; v < kCount; ++v) {
        T* pixel =
            image + row.offset + column.offset + static_cast<int64_t>(v * kLanes) * channel_stride;
        if constexpr (kIsBackward) {
          hn::StoreU(hn::MulAdd(weight, values[v], hn::LoadU(d, pixel)), d, pixel);
        } else {
          values[v] = hn::MulAdd(weight, hn::LoadU(d, pixel), values[v]);
        }
      }
    }
  }
  if constexpr (!kIsBackward) {
    for (size_t v = 0; v < kCount; ++v) hn::StoreU(values[v], d, bin + v * kLanes);
  }
}

/// All bins of a box, for the channels from `first` on that fill groups of `kCount` vectors. It
/// returns the next channel.
template <bool kIsBackward, size_t kCount, class D, typename T>
HWY_INLINE int64_t transfer_channels(D d, const RoiWork<T>& work, int64_t first) {
  constexpr auto kStep = static_cast<int64_t>(kCount * hn::MaxLanes(D()));
  for (; first + kStep <= work.channels; first += kStep) {
    T* image = work.image + first * work.channel_stride;
    T* bin = work.bins + first;
    for (int64_t y = 0; y < work.rows.bins(); ++y) {
      for (int64_t x = 0; x < work.columns.bins(); ++x, bin += work.all_channels) {
        transfer<kIsBackward, kCount>(d, work.rows.of(y), work.columns.of(x), image,
                                      work.channel_stride, bin);
      }
    }
  }
  return first;
}

template <bool kIsBackward, typename T>
HWY_INLINE void transfer_box(const RoiWork<T>& work) {
  int64_t done = 0;
  if (work.channel_stride == 1) {
    done = transfer_channels<kIsBackward, 4>(hn::ScalableTag<T>(), work, done);
    done = transfer_channels<kIsBackward, 1>(hn::ScalableTag<T>(), work, done);
  }
  done = transfer_channels<kIsBackward, 8>(hn::CappedTag<T, 1>(), work, done);
  transfer_channels<kIsBackward, 1>(hn::CappedTag<T, 1>(), work, done);
}

template <typename T>
void read_box(const RoiWork<T>& work) {
  transfer_box<false>(work);
}
PLAIT_INSTANTIATE_FLOATS(read_box)

template <typename T>
void spread_box(const RoiWork<T>& work) {
  transfer_box<true>(work);
}
PLAIT_INSTANTIATE_FLOATS(spread_box)

}  // namespace
}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::cpu {

PLAIT_EXPORT_FLOATS(read_box)
PLAIT_EXPORT_FLOATS(spread_box)

namespace {

/// The channels that a thread takes at once in the backward pass. They fill whole cache lines.
constexpr int64_t kChannelGroup = 64;

/// Row-major images stay so if copying them would take longer than reading their few bins slowly.
Order order_for(const TensorView& images, const TensorView& bins) {
  const bool has_few_bins = bins.numel() * 6 < images.numel();
  return images.strides[1] != 1 && has_few_bins ? Order::RowMajor : Order::ChannelsLast;
}

struct Range {
  int64_t begin;
  int64_t end;
};

/// Calls `transfer` for these boxes and channels. A box that names no image has no taps.
template <typename T>
void for_each_box(const RoiAlignAttributes& attributes, const TensorView& images, const T* boxes,
                  T* bins, Range which, Range channels, void (*transfer)(const RoiWork<T>&)) {
  const int64_t all_channels = images.shape[1];
  const int64_t area = attributes.height * attributes.width;
  RoiAxis<T> rows(attributes.height, images.shape[2], images.strides[2]);
  RoiAxis<T> columns(attributes.width, images.shape[3], images.strides[3]);
  for (int64_t k = which.begin; k < which.end; ++k) {
    const T* box = boxes + 5 * k;
    const bool has_image =
        box[0] >= 0 && static_cast<double>(box[0]) < static_cast<double>(images.shape[0]);
    const int64_t image = has_image ? static_cast<int64_t>(box[0]) : 0;
    rows.cover(attributes, has_image ? box[2] : std::numeric_limits<T>::quiet_NaN(), box[4]);
    columns.cover(attributes, box[1], box[3]);
    transfer({rows, columns,
              images.data<T>() + image * images.strides[0] + channels.begin * images.strides[1],
              bins + k * area * all_channels + channels.begin, channels.end - channels.begin,
              all_channels, images.strides[1]});
  }
}

void roi_align(const RoiAlignAttributes& attributes, ViewSpan inputs, ViewSpan outputs) {
  const DType dtype = compute_dtype(outputs[0].dtype);
  const StagedInput images(inputs[0], dtype, order_for(inputs[0], outputs[0]));
  const StagedInput boxes(inputs[1], dtype);
  const StagedOutput bins(outputs[0], dtype, Order::ChannelsLast);
  const int64_t count = outputs[0].shape[0];
  dispatch_float(dtype, [&]<typename T>() {
    parallel_for(count, grain_for(outputs[0].numel() / count), [&](int64_t begin, int64_t end) {
      for_each_box<T>(attributes, images.view(), boxes.data<T>(), bins.data<T>(), {begin, end},
                      {0, outputs[0].shape[1]}, dispatched_read_box<T>());
    });
  });
  bins.commit();
}

/// Threads take channels, not boxes, so that no two add to one pixel and the sums have one order.
void roi_align_backward(const RoiAlignBackwardAttributes& attributes, ViewSpan inputs,
                        ViewSpan outputs) {
  const DType dtype = compute_dtype(outputs[0].dtype);
  const StagedInput bins(inputs[0], dtype, Order::ChannelsLast);
  const StagedInput boxes(inputs[1], dtype);
  const StagedOutput images(outputs[0], dtype, order_for(outputs[0], inputs[0]));
  const int64_t channels = outputs[0].shape[1];
  const int64_t groups = (channels + kChannelGroup - 1) / kChannelGroup;
  dispatch_float(dtype, [&]<typename T>() {
    parallel_for(outputs[0].numel(), kGrainElements, [&](int64_t begin, int64_t end) {
      std::fill(images.data<T>() + begin, images.data<T>() + end, T{0});
    });
    parallel_for(groups, grain_for(inputs[0].numel() / groups), [&](int64_t begin, int64_t end) {
      for_each_box<T>(attributes.forward, images.view(), boxes.data<T>(), bins.data<T>(),
                      {0, inputs[0].shape[0]},
                      {begin * kChannelGroup, std::min(end * kChannelGroup, channels)},
                      dispatched_spread_box<T>());
    });
  });
  images.commit();
}

const KernelRegistration<RoiAlignAttributes, roi_align> kRoiAlign;
const KernelRegistration<RoiAlignBackwardAttributes, roi_align_backward> kRoiAlignBackward;

}  // namespace
}  // namespace plait::cpu
#endif
