// Copies, casts, fills and moves between devices.

#include "ops/creation/copy.h"

#include <utility>

#include "core/deferral.h"
#include "core/dispatch.h"
#include "core/host.h"
#include "core/launch.h"
#include "core/sound_indices.h"
#include "core/tensor_impl.h"
#include "core/tracer.h"
#include "core/writable.h"
#include "ops/lowering/lowering.h"
#include "ops/pointwise/pointwise.h"
#include "ops/pointwise/program_op.h"
#include "ops/transform_rules.h"
#include "plait/ops/creation.h"
#include "plait/ops/views.h"

namespace plait {
namespace {

Formula pass_through(const Variables& v) { return {v.in[0], {v.g}}; }

/// The second operand is the destination. It is not read, but its old values get a zero gradient.
Formula overwrite(const Variables& v) { return {v.in[0], {v.g, 0}}; }

/// Copies a contiguous tensor to or from the host.
class Transfer final : public Cloneable<Transfer> {
 public:
  Transfer(Device source, Device target, bool non_blocking)
      : source_(source), target_(target), blocking_(non_blocking ? Blocking::No : Blocking::Yes) {}

  std::string_view name() const override { return "to"; }

  ResultSpecs infer(TensorSpan inputs) const override {
    PLAIT_CHECK_AS(NotImplementedError, !source_.is_meta(),
                   "to: Cannot copy out of meta tensor; no data!");
    return {{Layout::contiguous(inputs[0].shape()), inputs[0].dtype(), Packing::Never, target_}};
  }

  void run(Backend& target, ViewSpan inputs, ViewSpan outputs) const override {
    if (source_.is_cpu()) return target.upload(inputs[0].bytes(), outputs[0], blocking_);
    backend_of(source_).download(inputs[0], outputs[0].bytes(), blocking_);
  }
  bool transfers() const override { return true; }
  TensorList lower(const OpCall& call) const override { return lower_stored(call, *this); }

  /// The engine moves the gradient back.
  Gradient gradient() const override { return Gradient::Defined; }
  TensorList backward(const BackwardContext& context) const override { return {context.grad()}; }

  TensorList jvp(const Tangents& tangents) const override { return {tangents.of(0).to(target_)}; }
  TensorList vmap(const Batch& batch) const override { return {batch.inputs[0].to(target_)}; }

 private:
  Device source_;
  Device target_;
  Blocking blocking_;
};

void warn_of_lost_parts(DType from, DType to) {
  if (is_complex(from) && !is_complex(to) && to != DType::Bool) {
    host().warn("Casting complex values to real discards the imaginary part");
  }
}

/// Whether one transfer can write `destination`, with nothing for autograd or a trace to follow.
bool can_transfer_into(const Tensor& destination, const Tensor& source) {
  const auto is_plain = [](const Tensor& tensor) {
    const Storage& storage = *tensor.impl().storage;
    return tensor.is_contiguous() && !storage.is_packed() && !storage.is_placeholder() &&
           !storage.device().is_meta() && !is_lowered(tensor.dtype()) &&
           !may_be_differentiated(tensor);
  };
  return destination.device().is_cpu() != source.device().is_cpu() &&
         destination.shape() == source.shape() && destination.dtype() == source.dtype() &&
         is_plain(destination) && is_plain(source) && active_tracer() == nullptr;
}

}  // namespace

Tensor copy_as(const Tensor& input, ResultSpec result) {
  static const Pointwise copy("copy", Rule::First, 1, pass_through, kAnyDType);
  Tensor made = copy.with_result(std::move(result), {input});
  pass_range_on(made, input);
  return made;
}

Tensor convert(const Tensor& input, Device device, DType dtype, MemoryFormat format, bool copy,
               bool non_blocking) {
  warn_of_lost_parts(input.dtype(), dtype);
  Tensor result = input.to(device, non_blocking);
  const bool complies =
      dtype == input.dtype() && (format == MemoryFormat::Preserve || result.is_contiguous(format));
  if (complies && !(copy && result.is_same(input))) return result;
  return copy_as(result, {layout_like("to", result, format), dtype, Packing::LikeInputs});
}

TensorOptions options_like(const Tensor& model, const TensorOptions& options) {
  return {options.dtype.value_or(model.dtype()), options.device.value_or(model.device()),
          options.requires_grad};
}

Layout layout_like(std::string_view op, const Tensor& model, MemoryFormat format) {
  const Layout& layout = model.impl().layout;
  if (format != MemoryFormat::Preserve) return Layout::in_format(op, layout.shape, format);
  if (layout.is_dense()) return {layout.shape, layout.strides};
  return broadcast_layout(op, {&model, 1});
}

void check_fits(std::string_view op, Scalar value, DType dtype) {
  PLAIT_CHECK(value.fits(dtype), "{}: value {} cannot be converted to type {} without overflow", op,
              value, dtype);
}

Scalar as_attribute(Scalar value, DType dtype) {
  if (!is_wide_unsigned(dtype) && value.dtype() != DType::UInt64) return value;
  if (!is_integer(dtype)) return value.as<double>();
  return value.as<double>() < 0 ? value.as<int64_t>() : static_cast<int64_t>(value.as<uint64_t>());
}

void check_fill_value(std::string_view op, const Operand& value, DType dtype) {
  if (value.is_complex_number()) {
    PLAIT_CHECK(is_complex(dtype) || value.imag() == 0,
                "{}: expected a real value for {}, but got ({}{:+}j)", op, dtype, value.real(),
                value.imag());
    check_fits(op, value.real(), dtype);
    return check_fits(op, value.imag(), dtype);
  }
  if (!value.is_tensor()) return check_fits(op, value.scalar(), dtype);
  PLAIT_CHECK(value.tensor().dim() == 0, "{}: expected a 0-d value, but got shape {}", op,
              value.tensor().shape());
}

Tensor Tensor::clone(MemoryFormat format) const {
  const ResultSpec spec{layout_like("clone", *this, format), dtype(), Packing::LikeInputs};
  return credited_to("clone", copy_as(*this, spec));
}

Tensor Tensor::contiguous(MemoryFormat format) const {
  if (is_contiguous(format)) return *this;
  return copy_as(*this,
                 {Layout::in_format("contiguous", shape(), format), dtype(), Packing::LikeInputs});
}

Tensor Tensor::to(DType dtype) const {
  if (dtype == this->dtype()) return *this;
  warn_of_lost_parts(this->dtype(), dtype);
  return copy_as(*this,
                 {layout_like("to", *this, MemoryFormat::Preserve), dtype, Packing::LikeInputs});
}

Tensor Tensor::to(Device device, bool non_blocking) const {
  device = backend_of(device).device();
  const Device source = this->device();
  if (device == source) return *this;
  if (device.is_meta() && !source.is_cpu() && !requires_grad()) {
    return empty_like(*this, {.device = device});
  }
  if (!device.is_cpu() && !source.is_cpu()) return to(Device()).to(device);
  // The dimensions travel in the order of their strides, so that the result keeps that order.
  const Layout layout = layout_like("to", *this, MemoryFormat::Preserve);
  const Dims order = stride_order(layout.strides);
  Dims undo = order;
  for (int64_t d = 0; d < order.rank(); ++d) undo[order[d]] = d;
  Tensor dense = layout.is_contiguous() ? contiguous() : permute(order).contiguous();
  Storage& storage = *dense.impl().storage;
  if (!device.is_meta() && storage.is_packed() && !is_batched(dense)) {
    const Eagerly is_no_read;
    storage.plain_buffer();
  }
  Tensor moved = apply_one(Transfer(source, device, non_blocking), {dense});
  note_range(moved, dense);
  return layout.is_contiguous() ? moved : moved.permute(undo);
}

const Tensor& Tensor::copy_(const Tensor& source, bool non_blocking) const {
  static const Pointwise copy("copy_", Rule::First, 2, overwrite, kAnyDType);
  PLAIT_CHECK(broadcasts_to(source.shape(), shape()),
              "copy_: expected a source that broadcasts to shape {}, but got {}", shape(),
              source.shape());
  warn_of_lost_parts(source.dtype(), dtype());
  if (can_transfer_into(*this, source)) {
    check_writable("copy_", *this);
    const Eagerly is_no_read;
    const Transfer transfer(source.device(), device(), non_blocking);
    launch(transfer, backend_of(device()), {&source, 1}, {this, 1}, false);
    impl().storage->count_write(impl().hides_writes);
  } else {
    copy.store(*this, {source.to(device(), non_blocking), *this});
  }
  return *this;
}

const Tensor& Tensor::fill_(const Operand& value) const {
  static const Pointwise fill("fill_", Rule::First, 2, overwrite, kAnyDType);
  check_fill_value("fill_", value, dtype());
  // Every index gets the same value, so repeated elements need filling only once.
  Tensor distinct = *this;
  for (int64_t d = 0; d < dim(); ++d) {
    if (strides()[d] == 0 && shape()[d] > 1) distinct = distinct.narrow(d, 0, 1);
  }
  fill.store(distinct, {value, distinct});
  return *this;
}

const Tensor& Tensor::zero_() const { return fill_(0); }

}  // namespace plait
