// Copies, casts, fills and moves between devices.

#include <utility>

#include "binder.h"
#include "ops/creation/copy.h"

namespace plait::python {
namespace {

Tensor convert(const Tensor& self, Device device, DType dtype, bool copy, OptionalFormat format,
               bool non_blocking = false) {
  Tensor result = self.to(device, non_blocking);
  const MemoryFormat wanted = format.value_or(MemoryFormat::Preserve);
  const bool complies =
      dtype == self.dtype() && (wanted == MemoryFormat::Preserve || result.is_contiguous(wanted));
  if (complies && !(copy && result.is_same(self))) return result;
  return copy_as(result, {layout_like("to", result, wanted), dtype, Packing::LikeInputs});
}

//HERE
}  // namespace

void bind_conversion(Binder& binder) {
  bind_to(binder);
  binder.op(kFunction | kMethod, "clone(input, *, memory_format=None)", [](const Tensor& self, OptionalFormat format) {
        return self.clone(format.value_or(MemoryFormat::Preserve));
      }, "A copy that passes its gradient on.");
  binder.method("contiguous(self, *, memory_format=None)", [](const Tensor& self, OptionalFormat format) { return self.contiguous(format.value_or(MemoryFormat::Contiguous)); }, "The tensor itself if it is contiguous in that format, or else a copy.");
  binder.method("copy_(self, other, non_blocking=False)", [](const Tensor& self, const Operand& source, bool non_blocking) -> Tensor {
        return source.is_tensor() ? self.copy_(source.tensor(), non_blocking) : self.fill_(source);
      }, "Overwrites the values; `other` broadcasts.");
  binder.method("fill_(self, value)", [](const Tensor& self, const Operand& value) -> Tensor { return self.fill_(value); }, "Sets every element to value.");
  binder.method("zero_(self)", [](const Tensor& self) -> Tensor { return self.zero_(); }, "Sets every element to 0.");
  def(binder.module, "_packed(input)", [](const Tensor& input) {
        return copy_as(input,
                       ResultSpec::contiguous(input.shape(), input.dtype(), Packing::Preferred));
      }, "A copy that is stored as a convolution's result is.");
}

}  // namespace plait::python
