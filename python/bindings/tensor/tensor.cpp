// The Tensor class: construction, what a tensor tells about itself, and Python's protocols.

#include "binder.h"
#include "core/backend.h"
#include "exchange/foreign_array.h"
#include "plait/ops/creation.h"
#include "plait/ops/indexing.h"
#include "plait/ops/pointwise.h"
#include "plait/ops/views.h"

namespace plait::python {
namespace {

/// `Tensor(other)` shares values, `Tensor(2, 3)` takes sizes, and anything else is data.
Tensor construct(const nb::args& arguments) {
  if (arguments.size() == 0) return empty({0});
  const nb::handle first = arguments[0];
  if (arguments.size() == 1) {
    if (const Tensor* source = as_tensor(first)) return source->detach();
    const nb::module_ module = nb::module_::import_("plait._C");
    if (PySequence_Check(first.ptr()) != 0 && !nb::isinstance(first, module.attr("_Size"))) {
      const nb::object made = module.attr("tensor")(first, "dtype"_a = get_default_dtype());
      return as_tensor(made)->detach();
    }
  }
  return empty(variadic_dims("Tensor", arguments));
}

Scalar only_element(std::string_view op, const Tensor& self) {
  PLAIT_CHECK_AS(
      ValueError, self.numel() == 1,
      "{}: only one element tensors can be converted to Python scalars, but got shape {}", op,
      self.shape());
  return self.item();
}

bool truth(const Tensor& self) {
  PLAIT_CHECK(self.numel() == 1, "bool: Boolean value of Tensor with {} is ambiguous; got shape {}",
              self.numel() == 0 ? "no values" : "more than one value", self.shape());
  return self.item<bool>();
}

/// True becomes 1.
Scalar without_bool(Scalar number) {
  return number.dtype() == DType::Bool ? number.as<int64_t>() : number;
}

nb::int_ as_index(const Tensor& self) {
  PLAIT_CHECK_AS(TypeError, self.numel() == 1 && !self.is_floating_point(),
                 "only integer tensors of a single element can be converted to an index, but got a "
                 "{} tensor of shape {}",
                 self.dtype(), self.shape());
  return nb::int_(nb::cast(without_bool(self.item())));
}

int64_t length(const Tensor& self) {
  PLAIT_CHECK_AS(TypeError, self.dim() > 0, "len() of a 0-d tensor");
  return self.size(0);
}

nb::typed<nb::iterator, Tensor> iterate(const Tensor& self) {
  PLAIT_CHECK_AS(TypeError, self.dim() > 0, "iteration over a 0-d tensor");
  return nb::iter(to_tuple(unbind(self)));
}

nb::typed<nb::tuple, int64_t, nb::ellipsis> strides(const Tensor& self) {
  return nb::tuple(nb::cast(std::vector<int64_t>(self.strides().begin(), self.strides().end())));
}

void bind_description(Binder& binder) {
  binder.tensor.def_prop_ro("shape", [](const Tensor& self) { return self.shape(); });
  binder.tensor.def_prop_ro("ndim", [](const Tensor& self) { return self.dim(); });
  binder.tensor.def_prop_ro("dtype", [](const Tensor& self) { return self.dtype(); });
  binder.tensor.def_prop_ro("device", [](const Tensor& self) { return self.device(); });
  binder.tensor.def_prop_ro("is_cpu", [](const Tensor& self) { return self.device().is_cpu(); });
  binder.tensor.def_prop_ro("is_cuda",
                   [](const Tensor& self) {
                     return self.device().type() == resolve_alias(DeviceType::Cuda);
                   });
  binder.tensor.def_prop_ro("is_opencl",
                   [](const Tensor& self) {
                     return self.device().type() == resolve_alias(DeviceType::OpenCL);
                   });
  binder.tensor.def_prop_ro("is_mps",
                   [](const Tensor& self) { return self.device().type() == DeviceType::Mps; });
  binder.tensor.def_prop_ro("is_sparse", [](const Tensor& /*self*/) { return false; });
  binder.method("get_device(self)", [](const Tensor& self) { return self.device().index().value_or(-1); }, "The index of the device, or -1 if it has none, as the CPU does.");
  binder.tensor.def_prop_ro("is_meta", [](const Tensor& self) { return self.device().is_meta(); });
  binder.tensor.def_prop_ro("itemsize", [](const Tensor& self) { return itemsize(self.dtype()); });
  binder.tensor.def_prop_ro("nbytes",
                   [](const Tensor& self) { return self.numel() * itemsize(self.dtype()); });
  binder.method("element_size(self)", [](const Tensor& self) { return itemsize(self.dtype()); }, "The bytes of one element.");
  binder.method("dim(self)", [](const Tensor& self) { return self.dim(); }, "The number of dimensions.");
  binder.method("size(self, dim)", [](const Tensor& self, int64_t dim) { return self.size(dim); }, "The size of one dimension, or the shape.");
  binder.method("size(self)", [](const Tensor& self) { return self.shape(); });
  binder.method("stride(self, dim)", [](const Tensor& self, int64_t dim) { return self.stride(dim); }, "The step in elements along one dimension, or along each.");
  binder.method("stride(self)", strides);
  binder.method("storage_offset(self)", [](const Tensor& self) { return self.storage_offset(); }, "Where the first element lies in the storage, in elements.");
  binder.method("is_contiguous(self, *, memory_format=None)", [](const Tensor& self, OptionalFormat format) { return self.is_contiguous(format.value_or(MemoryFormat::Contiguous)); }, "Whether the elements lie without gaps, in the order of that format.");
  binder.method("data_ptr(self)", exposed_address, "The address of the first element, on the tensor's device.");
  binder.op(kFunction | kMethod, "numel(input, self)", [](const Tensor& self) { return self.numel(); }, "The number of elements.");
  binder.op(kFunction | kMethod, "is_floating_point(input, self)", [](const Tensor& self) { return self.is_floating_point(); }, "Whether the dtype is a floating-point one.");
  binder.op(kFunction | kMethod, "is_complex(input, self)", [](const Tensor& /*self*/) { return false; }, "False, as there are no complex dtypes.");
  binder.op(kFunction | kMethod, "is_signed(input, self)", [](const Tensor& self) { return is_signed(self.dtype()); }, "Whether the dtype holds negative numbers.");
  binder.tensor.attr("ndimension") = binder.tensor.attr("dim");
  binder.tensor.attr("nelement") = binder.tensor.attr("numel");
  def(binder.module, "is_tensor(obj)", [](nb::handle object) { return as_tensor(object) != nullptr; }, "Whether obj is a tensor.");
}

void bind_protocols(Binder& binder) {
  binder.method("item(self) -> typing.Any", [](const Tensor& self) { return self.item(); }, "The only element, as a Python number.");
  binder.method("__float__(self)", [](const Tensor& self) { return only_element("float", self).as<double>(); });
  binder.method("__int__(self)", [](const Tensor& self) {
             return nb::int_(nb::cast(without_bool(only_element("int", self))));
           });
  binder.method("__bool__(self)", truth);
  binder.method("__index__(self)", as_index);
  binder.method("__len__(self)", length);
  binder.method("__iter__(self)", iterate);
  binder.method("__reversed__(self)", [](const Tensor& self) { return self.dim() > 0 ? flip(self, 0) : self; });
  binder.method("__contains__(self, value)", [](const Tensor& self, const Operand& value) {
        return any(eq(self, value)).item<bool>();
      });
}

}  // namespace

void bind_tensor(Binder& binder) {
//HERE
  bind_description(binder);
  bind_protocols(binder);
}

}  // namespace plait::python
