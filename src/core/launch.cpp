#include "core/launch.h"

#include <algorithm>
#include <cstdint>

#include "core/copy.h"
#include "core/host.h"
#include "core/tensor_impl.h"

namespace plait {
namespace {

/// From this many elements on, a kernel lets the interpreter's other threads run.
constexpr int64_t kHeavyElements = 16384;

/// The views of a list of tensors, and whatever must stay alive while a kernel uses them.
class Views {
 public:
  explicit Views(TensorSpan tensors) {
    for (const Tensor& tensor : tensors) {
      if (!tensor.defined()) {
        views_.emplace_back();
        continue;
      }
      const TensorImpl& impl = tensor.impl();
      if (impl.storage->is_packed()) {
        views_.push_back(impl.storage->resolve(impl.layout, impl.dtype, owners_.emplace_back()));
      } else {
        views_.emplace_back(impl.storage->plain_buffer(), impl.dtype, impl.layout);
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
      if (tensor.defined()) owners_.push_back(tensor.impl().storage);
    }
  }

  void replace_with_copy(size_t index, Backend& backend, Device device) {
    TensorView& view = views_[index];
    const auto& memory = owners_.emplace_back(
        std::make_shared<Storage>(view.numel() * itemsize(view.dtype), device));
    TensorView copy(memory->plain_buffer(), view.dtype,
                    Layout::dense_like(view.shape, view.strides));
    copy_elements(backend, copy, view);
    view = std::move(copy);
  }

 private:
  SmallVector<TensorView, 5> views_;
  SmallVector<std::shared_ptr<Storage>, 6> owners_;
};

uintptr_t address(const TensorView& view) {
  return reinterpret_cast<uintptr_t>(view.buffer) + view.offset * itemsize(view.dtype);
}

/// Host memory is compared by address, since two storages can borrow the same array.
bool may_overlap(const TensorView& a, const TensorView& b, Device device) {
  if (!a.defined || a.numel() == 0 || b.numel() == 0) return false;
  if (!device.is_cpu() && a.buffer != b.buffer) return false;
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
    for (const Tensor& tensor : tensors) aliases.push_back(tensor.detach());
  }
  return aliases;
}

/// Another thread may have unpacked a storage while the kernel wrote to its packed memory.
void repeat_lost_writes(Backend& backend, TensorSpan destinations, ViewSpan written) {
  const Views current(destinations);
  for (size_t i = 0; i < destinations.size(); ++i) {
    if (current.all()[i].buffer != written[i].buffer) {
      copy_elements(backend, current.all()[i], written[i]);
    }
  }
}

}  // namespace

void launch(const Op& op, Backend& backend, TensorSpan inputs, TensorSpan outputs, bool in_place) {
  if (std::all_of(outputs.begin(), outputs.end(), [](const Tensor& t) { return t.numel() == 0; })) {
    return;
  }
  // Resolving a view can unpack its storage. A read may still use the packed memory, but a write
  // there would be lost, so destinations are resolved last, when all unpacking is done.
  Views reads(inputs);
  if (in_place && outputs.size() > 1) Views{outputs};
  const TensorList packed = in_place ? aliases_if_packed(outputs) : TensorList();
  Views writes(outputs);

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

  const auto run = [&] { op.run(backend, reads.all(), writes.all()); };
  if (reads.elements() + writes.elements() < kHeavyElements) {
    run();
  } else {
    reads.keep_alive(inputs);
    writes.keep_alive(outputs);
    host().run_unlocked(run);
  }
  if (!packed.empty()) repeat_lost_writes(backend, packed, writes.all());
}

}  // namespace plait
