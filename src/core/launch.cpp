#include "core/launch.h"

#include <algorithm>
#include <cstdint>

#include "core/copy.h"
#include "core/host.h"
#include "core/profiling.h"
#include "core/sound_indices.h"
#include "core/tensor_impl.h"

namespace plait {
namespace {

bool is_blocked(const Tensor& tensor, Access access) {
  const TensorImpl& impl = tensor.impl();
  return impl.storage->is_blocked(impl.layout, impl.dtype, access);
}

/// The views of a list of tensors, and whatever must stay alive while a kernel uses them.
class Views {
 public:
  /// Of the first `may_be_blocked` tensors, those in NC1HWC0 are viewed as they lie.
  Views(TensorSpan tensors, Access access, size_t may_be_blocked) {
    for (const Tensor& tensor : tensors) {
      if (!tensor.defined()) {
        views_.emplace_back();
        continue;
      }
      const TensorImpl& impl = tensor.impl();
      Storage& storage = *impl.storage;
      if (!storage.is_packed()) {
        views_.emplace_back(storage.buffer_for(access), impl.dtype, impl.layout);
      } else if (views_.size() < may_be_blocked && is_blocked(tensor, access)) {
        views_.push_back(storage.resolve_blocked(impl.layout, access, holds_.emplace_back()));
      } else {
        views_.push_back(storage.resolve(impl.layout, impl.dtype, holds_.emplace_back(), access));
      }
    }
  }

  ViewSpan all() const { return views_; }

  int64_t elements() const {
    int64_t total = 0;
    for (const TensorView& view : views_) total += std::min(view.numel(), kHeavyElements);
    return total;
  }

  /// Another thread could point these tensors at other storages while the kernel runs.
  void keep_alive(TensorSpan tensors) {
    for (const Tensor& tensor : tensors) {
      if (tensor.defined()) holds_.push_back(tensor.impl().storage);
    }
  }

  void replace_with_copy(size_t index, Backend& backend, Device device) {
    TensorView& view = views_[index];
    const auto memory = std::make_shared<Memory>(view.numel() * itemsize(view.dtype), device);
    holds_.push_back(memory);
    TensorView copy(memory->data(), view.dtype, Layout::dense_like(view.shape, view.strides));
    copy_elements(backend, copy, view);
    view = std::move(copy);
  }

 private:
  SmallVector<TensorView, 5> views_;
  SmallVector<MemoryHold, 6> holds_;
};

uintptr_t address(const TensorView& view) {
  return reinterpret_cast<uintptr_t>(view.buffer) + view.offset * itemsize(view.dtype);
}

/// Memory is compared by address, since two storages can borrow the same array.
bool may_overlap(const TensorView& a, const TensorView& b, Device device) {
  if (!a.defined || a.numel() == 0 || b.numel() == 0) return false;
  if (device.is_meta()) return false;
  return address(a) < address(b) + b.extent() * itemsize(b.dtype) &&
         address(b) < address(a) + a.extent() * itemsize(a.dtype);
}

bool same_elements(const TensorView& a, const TensorView& b) {
  return a.buffer == b.buffer && a.dtype == b.dtype && a.addresses_same_elements(b);
}

/// Private handles to the tensors if any is packed, and otherwise none.
TensorList aliases_if_packed(TensorSpan tensors) {
  TensorList aliases;
  const auto is_packed = [](const Tensor& tensor) { return tensor.impl().storage->is_packed(); };
  if (std::any_of(tensors.begin(), tensors.end(), is_packed)) {
    for (const Tensor& tensor : tensors) aliases.push_back(alias(tensor));
  }
  return aliases;
}

/// Another thread may have unpacked a storage while the kernel wrote to its packed memory.
void repeat_lost_writes(Backend& backend, TensorSpan destinations, ViewSpan written) {
  const Views current(destinations, Access::Write, written[0].blocked ? destinations.size() : 0);
  for (size_t i = 0; i < destinations.size(); ++i) {
    if (current.all()[i].buffer != written[i].buffer) {
      copy_elements(backend, current.all()[i], written[i]);
    }
  }
}

/// The results are blocked, and each input either like them or a single element.
void run_over_blocked_memory(const Op& op, Backend& backend, ViewSpan inputs, ViewSpan outputs) {
  SmallVector<TensorView, 5> reads;
  SmallVector<TensorView, 5> writes;
  for (const TensorView& input : inputs) {
    const bool is_like_result = input.blocked && input.shape == outputs[0].shape;
    reads.push_back(is_like_result ? flat_memory(input) : input.with({{}, {}, input.offset}));
  }
  for (const TensorView& output : outputs) writes.push_back(flat_memory(output));
  op.run(backend, reads, writes);
  for (const TensorView& output : outputs) clear_padding(backend, output);
}

}  // namespace

BlockedUse blocked_use(const Op& op, TensorSpan inputs, const Dims& result_shape) {
  const auto has_format = [](const Tensor& input) {
    return input.defined() && input.impl().storage->format() == Format::NC1HWC0;
  };
  if (std::none_of(inputs.begin(), inputs.end(), has_format)) return BlockedUse::None;

  const auto is_like_result = [&](const Tensor& input) {
    return input.shape() == result_shape && is_blocked(input, Access::Read);
  };
  const BlockedUse use = op.blocked_use();
  bool suits = false;
  if (use == BlockedUse::Image) {
    suits = inputs[0].dim() == 4 && inputs[0].numel() > 0 && is_blocked(inputs[0], Access::Read);
  } else if (use == BlockedUse::Elementwise) {
    suits = std::any_of(inputs.begin(), inputs.end(), is_like_result) &&
            std::all_of(inputs.begin(), inputs.end(), [&](const Tensor& input) {
              return input.numel() == 1 || is_like_result(input);
            });
  }
  return suits ? use : BlockedUse::None;
}

void launch(const Op& op, Backend& backend, TensorSpan inputs, TensorSpan outputs, bool in_place) {
  if (std::all_of(outputs.begin(), outputs.end(), [](const Tensor& t) { return t.numel() == 0; })) {
    return;
  }
  const auto is_writable = [](const Tensor& output) { return is_blocked(output, Access::Write); };
  BlockedUse blocked = std::all_of(outputs.begin(), outputs.end(), is_writable)
                           ? blocked_use(op, inputs, outputs[0].shape())
                           : BlockedUse::None;
  // The result keeps its format, and the kernel gets row-major copies.
  if (blocked == BlockedUse::Image && !backend.takes_blocked_images()) blocked = BlockedUse::None;

  // Resolving a view can unpack its storage. A read may still use the packed memory, but a write
  // there would be lost, so destinations are resolved last, when all unpacking is done.
  const size_t blocked_outputs = blocked == BlockedUse::None ? 0 : outputs.size();
  Views reads(inputs, Access::Read,
              blocked == BlockedUse::Elementwise ? inputs.size() : blocked_outputs);
  if (in_place && outputs.size() > 1) Views{outputs, Access::Write, blocked_outputs};
  const TensorList packed = in_place ? aliases_if_packed(outputs) : TensorList();
  Views writes(outputs, Access::Write, blocked_outputs);

  for (size_t i = 0; in_place && i < inputs.size(); ++i) {
    const Device device = outputs[0].device();
    const auto conflicts = [&](const TensorView& write) {
      const TensorView& read = reads.all()[i];
      return may_overlap(read, write, device) &&
             !(op.can_overwrite(i) && same_elements(read, write));
    };
    if (std::any_of(writes.all().begin(), writes.all().end(), conflicts)) {
      reads.replace_with_copy(i, backend, device);
    }
  }

  std::optional<SoundIndices> promise;
  if (backend.joins_loops() && op.kernel_use()) promise.emplace(has_sound_indices(op, inputs));
  const auto run = [&] {
    const profiler::Timed timed(op.name(), "op", reads.all());
    if (blocked != BlockedUse::Elementwise) return op.run(backend, reads.all(), writes.all());
    run_over_blocked_memory(op, backend, reads.all(), writes.all());
  };
  if (reads.elements() + writes.elements() < kHeavyElements && !op.communicates()) {
    run();
  } else {
    reads.keep_alive(inputs);
    writes.keep_alive(outputs);
    host().run_unlocked(run);
  }
  if (!packed.empty()) repeat_lost_writes(backend, packed, writes.all());
}

}  // namespace plait
