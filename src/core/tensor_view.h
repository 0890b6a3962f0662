#pragma once

#include <cstddef>
#include <span>

#include "core/layout.h"
#include "plait/dtype.h"

namespace plait {

/// What a kernel sees of a tensor: its memory and physical layout, with no ownership. The strides
/// can differ from the tensor's own; see Storage. A kernel must accept any strides.
struct TensorView : Layout {
  /// An address on the tensor's device. The host can follow only the CPU's.
  void* buffer = nullptr;
  DType dtype = DType::Float32;
  /// False for an optional input that was left out.
  bool defined = false;
  /// The memory is a whole array in NC1HWC0, and the strides mean nothing. Only the kernels of ops
  /// that ask for it see this; see `Op::blocked_use`.
  bool blocked = false;

  TensorView() = default;
  TensorView(void* memory, DType type, const Layout& layout)
      : Layout(layout), buffer(memory), dtype(type), defined(true) {}

  /// The same memory under another layout.
  TensorView with(const Layout& layout) const { return {buffer, dtype, layout}; }

  /// The address of the first element.
  std::byte* bytes() const { return static_cast<std::byte*>(buffer) + offset * itemsize(dtype); }
  template <typename T>
  T* data() const {
    return reinterpret_cast<T*>(bytes());
  }
};

using ViewSpan = std::span<const TensorView>;

}  // namespace plait
