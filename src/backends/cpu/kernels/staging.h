#pragma once

#include <cstddef>
#include <cstdint>

#include "backends/cpu/programs/programs.h"
#include "backends/cpu/runtime/scratch.h"
#include "core/tensor_view.h"

// Kernels are written for one layout and for float and double. These classes bring every other
// layout and dtype to that form, and cost nothing for tensors that already have it.

namespace plait::cpu {

enum class Order : uint8_t { RowMajor, ChannelsLast };

inline Layout dense_layout(const Dims& shape, Order order) {
  return order == Order::RowMajor ? Layout::contiguous(shape) : Layout::channels_last(shape);
}

/// A tensor's elements without gaps, in a given order and dtype.
class Staged {
 public:
  /// With exactly the strides of the order. It is undefined if the tensor is.
  const TensorView& view() const { return view_; }
  /// Null if the tensor is undefined.
  template <typename T>
  T* data() const {
    return view_.defined ? view_.data<T>() : nullptr;
  }

 protected:
  Staged(const TensorView& tensor, DType dtype, Order order);
  bool is_copy() const { return scratch_.data() != nullptr; }

 private:
  Scratch scratch_;
  TensorView view_;
};

class StagedInput : public Staged {
 public:
  StagedInput(const TensorView& input, DType dtype, Order order = Order::RowMajor);
};

/// The kernel writes `view()` and then calls `commit()`.
class StagedOutput : public Staged {
 public:
  StagedOutput(const TensorView& output, DType dtype, Order order = Order::RowMajor)
      : Staged(output, dtype, order), output_(output) {}

  void commit() const;

 private:
  TensorView output_;
};

}  // namespace plait::cpu
