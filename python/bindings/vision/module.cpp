// `plait._vision` is an extension of its own, so that `import plait` loads no imaging library.

#include "../exchange/tensor_exchange.h"
#include "../raise.h"
#include "bindings.h"
#include "plait/vision/io.h"

namespace plait::python {
namespace {

const TensorExchange* exchange = nullptr;

/// `_C` translates plait's other errors.
void translate(const std::exception_ptr& thrown, void* unknown_format_type) {
  try {
    std::rethrow_exception(thrown);
  } catch (const vision::UnknownFormatError& error) {
    raise(static_cast<PyObject*>(unknown_format_type), error);
  } catch (const vision::ImageError& error) {
    raise(PyExc_OSError, error);
  }
}

}  // namespace

const Tensor* as_tensor(nb::handle object) noexcept { return exchange->as_tensor(object); }
nb::handle wrap(const Tensor& tensor) noexcept { return exchange->wrap(tensor); }
nb::handle define(nb::handle scope, Forms forms, std::string_view signature,
                  const Callable& callable, std::string_view doc) {
  return exchange->define(scope, forms, signature, callable, doc);
}
void define_property(nb::handle type, Forms forms, std::string_view name, const Callable& get,
                     const std::optional<Callable>& set, std::string_view doc) {
  exchange->define_property(type, forms, name, get, set, doc);
}
void* unconstructed(nb::handle self, nb::handle type) {
  return exchange->unconstructed(self, type);
}

std::string to_path(nb::handle path) {
  PyObject* encoded = nullptr;
  if (PyUnicode_FSConverter(path.ptr(), &encoded) == 0) throw nb::python_error();
  return nb::steal<nb::bytes>(encoded).c_str();
}

nb::str from_path(std::string_view path) {
  PyObject* decoded = PyUnicode_DecodeFSDefaultAndSize(path.data(), std::ssize(path));
  if (decoded == nullptr) throw nb::python_error();
  return nb::steal<nb::str>(decoded);
}

}  // namespace plait::python

NB_MODULE(_vision, module) {
  using namespace plait::python;
  const nb::object capsule = nb::module_::import_("plait._C").attr("_tensor_exchange")();
  exchange = static_cast<const TensorExchange*>(nb::cast<nb::capsule>(capsule).data());

  const nb::object unknown_format =
      nb::steal(PyErr_NewException("plait._vision.UnknownFormatError", PyExc_OSError, nullptr));
  module.attr("UnknownFormatError") = unknown_format;
  nb::register_exception_translator(translate, unknown_format.inc_ref().ptr());

  bind_folders(module);
  bind_images(module);
  bind_transforms(module);
  bind_batches(module);
}
