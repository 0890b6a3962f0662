#pragma once

#include <concepts>
#include <cstdint>
#include <iosfwd>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "plait/device.h"
#include "plait/dims.h"
#include "plait/dtype.h"
#include "plait/error.h"
#include "plait/pointwise_table.h"
#include "plait/scalar.h"

namespace plait {

class Operand;
class TensorImpl;

/// An order of strides, as in PyTorch.
enum class MemoryFormat : uint8_t { Preserve, Contiguous, ChannelsLast, ChannelsLast3d };

/// How to make a tensor: `zeros({2, 3}, {.dtype = DType::Int64})`.
struct TensorOptions {
  std::optional<DType> dtype{};
  std::optional<Device> device{};
  bool requires_grad = false;
};

struct BackwardOptions {
  /// Keeps the saved tensors for another pass. Unset, it follows `create_graph`.
  std::optional<bool> retain_graph{};
  /// Records the backward pass, so that gradients can be differentiated.
  bool create_graph = false;
};

/// A shared handle to a strided array. Copying a Tensor copies the handle, so methods that write
/// values are const, as writing through a const pointer is. Every op is a function in plait/ops/;
/// the common ones are methods too.
class Tensor {
 public:
  /// An undefined tensor, which is None in Python. Only `defined` may be called on it.
  Tensor() noexcept = default;
  explicit Tensor(std::shared_ptr<TensorImpl> impl) noexcept : impl_(std::move(impl)) {}
  Tensor(const Tensor&) = default;
  Tensor(Tensor&&) noexcept = default;
  /// Assigning rebinds a named handle. `x[0] = y` would be lost, so it does not compile; write
  /// `x[0].copy_(y)`.
  Tensor& operator=(const Tensor&) & = default;
  Tensor& operator=(Tensor&&) & noexcept = default;

  bool defined() const noexcept { return impl_ != nullptr; }
  /// Whether both handles name one tensor; `is` in Python.
  bool is_same(const Tensor& other) const noexcept { return impl_ == other.impl_; }

  const Dims& shape() const;
  const Dims& strides() const;
  int64_t dim() const { return shape().rank(); }
  int64_t numel() const { return shape().product(); }
  int64_t size(int64_t dim) const;
  int64_t stride(int64_t dim) const;
  int64_t storage_offset() const;
  DType dtype() const;
  Device device() const;
  TensorOptions options() const { return {.dtype = dtype(), .device = device()}; }
  bool is_floating_point() const { return plait::is_floating_point(dtype()); }
  bool is_complex() const { return plait::is_complex(dtype()); }
  bool is_contiguous(MemoryFormat format = MemoryFormat::Contiguous) const;

  /// The first element of a CPU tensor; `strides()` leads to the others. The pointer is valid
  /// while the storage lives. Autograd does not see writes through it.
  void* data_ptr() const;
  /// The same, checking that `T` is the element type.
  template <typename T>
  T* data_ptr() const {
    check_dtype(dtype_of<T>());
    return static_cast<T*>(data_ptr());
  }
  /// `data_ptr` for a caller that is done with the pointer before its next op. Ops on the tensor
  /// can then still be deferred, and what is made of its values kept.
  void* data_ptr_briefly() const;
  template <typename T>
  T* data_ptr_briefly() const {
    check_dtype(dtype_of<T>());
    return static_cast<T*>(data_ptr_briefly());
  }
  /// The value of a tensor with one element. An imaginary part needs `item<std::complex<T>>()`.
  Scalar item() const;
  template <typename T>
  T item() const {
    if constexpr (ComplexNumber<T>) {
      return reshape(Dims()).to_vector<T>().front();
    } else {
      return item().as<T>();
    }
  }
  /// A copy of the values in row-major order, cast to `T`.
  template <typename T>
  std::vector<T> to_vector() const {
    const Tensor dense = detach().to(Device()).to(dtype_of<T>()).contiguous();
    const T* first = dense.data_ptr_briefly<T>();
    return std::vector<T>(first, first + dense.numel());
  }

  // Autograd.
  bool requires_grad() const;
  const Tensor& requires_grad_(bool requires_grad = true) const;
  bool is_leaf() const;
  /// Undefined until a backward pass has reached this tensor.
  Tensor grad() const;
  /// An undefined tensor clears the gradient.
  void set_grad(const Tensor& grad) const;
  /// Makes backward passes fill `grad()` although this tensor is not a leaf.
  void retain_grad() const;
  void backward(const Tensor& gradient = {}, const BackwardOptions& options = {}) const;
  /// Shares the values and leaves the graph. Autograd still sees writes through the result.
  Tensor detach() const;
  const Tensor& detach_() const;
  /// Like `detach`, but autograd does not see writes through the result; `.data` in Python.
  Tensor data() const;
  /// Points this tensor, and every handle to it, at the storage and layout of `source`.
  void set_data(const Tensor& source) const;

  // Copies and conversions. `to` and `contiguous` return this tensor where it already complies.
  Tensor to(DType dtype) const;
  /// With `non_blocking`, a copy from pinned memory may still be reading it when this returns.
  Tensor to(Device device, bool non_blocking = false) const;
  Tensor contiguous(MemoryFormat format = MemoryFormat::Contiguous) const;
  Tensor clone(MemoryFormat format = MemoryFormat::Preserve) const;
  /// With `non_blocking`, a copy between a device and pinned memory ends in its stream's own time.
  const Tensor& copy_(const Tensor& source, bool non_blocking = false) const;
  const Tensor& fill_(const Operand& value) const;
  const Tensor& zero_() const;

  /// Has a compiled function store these values, instead of fusing the ops before and after them.
  const Tensor& stop_fuse() const;
  /// Runs the deferred ops that these values are waiting for; see `Lazy`.
  const Tensor& sync() const;

  // Views; see plait/ops/views.h.
  Tensor view(const Dims& shape) const;
  Tensor reshape(const Dims& shape) const;
  Tensor flatten(int64_t start_dim = 0, int64_t end_dim = -1) const;
  Tensor permute(const Dims& dims) const;
  Tensor transpose(int64_t dim0, int64_t dim1) const;
  Tensor t() const;
  Tensor expand(const Dims& shape) const;
  Tensor squeeze() const;
  Tensor squeeze(const Dims& dims) const;
  Tensor unsqueeze(int64_t dim) const;
  Tensor narrow(int64_t dim, int64_t start, int64_t length) const;
  Tensor select(int64_t dim, int64_t index) const;
  Tensor operator[](int64_t index) const { return select(0, index); }

  // Reductions; see plait/ops/reduction.h.
  Tensor sum(const Dims& dims = {}, bool keepdim = false) const;
  Tensor mean(const Dims& dims = {}, bool keepdim = false) const;
  Tensor amax(const Dims& dims = {}, bool keepdim = false) const;
  Tensor amin(const Dims& dims = {}, bool keepdim = false) const;
  Tensor argmax(std::optional<int64_t> dim = {}, bool keepdim = false) const;
  Tensor argmin(std::optional<int64_t> dim = {}, bool keepdim = false) const;

  // `clamp` with one bound; see plait/ops/pointwise.h.
  Tensor clamp_min(const Operand& min) const;
  Tensor clamp_max(const Operand& max) const;
  const Tensor& clamp_min_(const Operand& min) const;
  const Tensor& clamp_max_(const Operand& max) const;

  // Each row of the pointwise table, as `x.relu()` and `x.relu_()`.
#define PLAIT_METHODS(name, ...)  \
  Tensor name(__VA_ARGS__) const; \
  const Tensor& name##_(__VA_ARGS__) const;
#define PLAIT_UNARY(name, ...) PLAIT_METHODS(name, )
#define PLAIT_UNARY_WITH(name, k, initial, ...) PLAIT_METHODS(name, Scalar k = initial)
#define PLAIT_BINARY(name, y, ...) PLAIT_METHODS(name, const Operand& y)
#define PLAIT_BINARY_WITH(name, y, k, initial, ...) \
  PLAIT_METHODS(name, const Operand& y, Scalar k = initial)
#define PLAIT_TERNARY(name, y, z, ...) PLAIT_METHODS(name, const Operand& y, const Operand& z)
#define PLAIT_TERNARY_WITH(name, y, z, k, initial, ...) \
  PLAIT_METHODS(name, const Operand& y, const Operand& z, Scalar k = initial)
  PLAIT_POINTWISE_TABLE(PLAIT_UNARY, PLAIT_UNARY_WITH, PLAIT_BINARY, PLAIT_BINARY_WITH,
                        PLAIT_TERNARY, PLAIT_TERNARY_WITH)
#undef PLAIT_METHODS
#undef PLAIT_UNARY
#undef PLAIT_UNARY_WITH
#undef PLAIT_BINARY
#undef PLAIT_BINARY_WITH
#undef PLAIT_TERNARY
#undef PLAIT_TERNARY_WITH

  /// For plait's own use. Throws if the tensor is undefined.
  TensorImpl& impl() const {
    if (!impl_) [[unlikely]] {
      throw_undefined();
    }
    return *impl_;
  }
  /// For plait's own use.
  const std::shared_ptr<TensorImpl>& shared_impl() const noexcept { return impl_; }

 private:
  [[noreturn]] static void throw_undefined();
  void check_dtype(DType expected) const;

  std::shared_ptr<TensorImpl> impl_;
};

/// An argument that is a tensor or a number, which may be complex. Like a string_view, it does not
/// own the tensor.
class Operand {
 public:
  Operand() = default;
  Operand(const Tensor& tensor) : tensor_(&tensor) {}
  template <std::convertible_to<Scalar> Number>
  Operand(Number number) : scalar_(number) {}
  template <ComplexNumber Number>
  Operand(Number number) : Operand(number.real(), number.imag(), true) {}
  static Operand complex(double real, double imag) { return Operand(real, imag, true); }

  bool is_tensor() const { return tensor_ != nullptr; }
  bool is_complex_number() const { return is_complex_number_; }
  const Tensor& tensor() const { return *tensor_; }
  /// Throws for a complex number, so that no op loses an imaginary part unawares.
  Scalar scalar() const {
    if (is_complex_number_) [[unlikely]] {
      throw_complex();
    }
    return scalar_;
  }
  /// The parts of any number.
  double real() const { return scalar_.as<double>(); }
  double imag() const { return imag_; }

 private:
  explicit Operand(double real, double imag, bool is_complex)
      : scalar_(real), imag_(imag), is_complex_number_(is_complex) {}
  [[noreturn]] void throw_complex() const;

  const Tensor* tensor_ = nullptr;
  Scalar scalar_;
  double imag_ = 0;
  bool is_complex_number_ = false;
};

/// The text that PyTorch prints for the same tensor.
std::string to_string(const Tensor& tensor);
std::ostream& operator<<(std::ostream& stream, const Tensor& tensor);

}  // namespace plait
