#include "plait/serialize.h"

#include <algorithm>
#include <cstring>
#include <unordered_map>

#include "core/tensor_impl.h"
#include "core/tracer.h"
#include "exchange/checkpoint_objects.h"
#include "io/file.h"
#include "io/format.h"
#include "io/views.h"
#include "plait/ops/creation.h"

namespace plait::python {
namespace {

nb::object ordered_dict_type() { return nb::module_::import_("collections").attr("OrderedDict"); }

/// Knows the types that a Checkpoint holds only in a plain form.
nb::object python_types(const char* name) {
  return nb::module_::import_("plait._checkpoint_types").attr(name)();
}

/// Turns Python objects into a checkpoint, and says where any of them does not fit.
class FromPython {
 public:
  Checkpoint convert(nb::handle object) {
    spend(kBytesPerValue);
    if (is_plain(object)) return plain(object);
    const nb::object parts = take_apart_(object);
    // A string is the reason why it cannot be saved.
    PLAIT_CHECK_AS(TypeError, !nb::isinstance<nb::str>(parts),
                   "save: expected a tensor, a plain value or a container, but {} is {}; {}",
                   where(), type_of(object), nb::cast<std::string>(parts));
    auto type = nb::cast<std::string>(parts[0]);
    Checkpoint value = plain(nb::object(parts[1]));
    if (type.empty()) return value;
    const nb::object details = parts[2];
    return std::move(value).with_python_type(
        std::move(type), details.is_none() ? Checkpoint() : convert_under("__details__", details));
  }

 private:
  /// Containers that share their items can stand for exponentially many values. Charging each one
  /// against the header's limit stops that while memory is still modest.
  static constexpr size_t kBytesPerValue = 20;

  bool is_plain(nb::handle object) const {
    PyObject* pointer = object.ptr();
    if (int64_t number = 0; PyLong_CheckExact(pointer)) return nb::try_cast(object, number);
    return object.is_none() || PyBool_Check(pointer) || PyFloat_CheckExact(pointer) ||
           PyUnicode_CheckExact(pointer) || PyBytes_CheckExact(pointer) ||
           PyList_CheckExact(pointer) || PyTuple_CheckExact(pointer) ||
           nb::isinstance<DType>(object) || nb::isinstance<Device>(object) ||
           object.type().is(size_type_);
  }

  Checkpoint plain(nb::handle object) {
    PyObject* pointer = object.ptr();
    if (object.is_none()) return {};
    if (const Tensor* tensor = as_tensor(object)) return *tensor;
    if (PyBool_Check(pointer)) return pointer == Py_True;
    if (nb::isinstance<DType>(object)) return nb::cast<DType>(object);
    if (nb::isinstance<Device>(object)) return nb::cast<Device>(object);
    if (PyLong_Check(pointer)) return nb::cast<int64_t>(object);
    if (PyFloat_Check(pointer)) return PyFloat_AS_DOUBLE(pointer);
    if (PyUnicode_Check(pointer)) return text(object);
    if (PyBytes_Check(pointer)) {
      const auto bytes = nb::borrow<nb::bytes>(object);
      spend(bytes.size());
      return Checkpoint::Bytes{std::string(bytes.c_str(), bytes.size())};
    }
    if (object.type().is(size_type_)) return nb::cast<Dims>(object);
    if (PyList_Check(pointer)) return items(object);
    if (PyTuple_Check(pointer)) return Checkpoint::Tuple{items(object)};
    if (nb::isinstance(object, ordered_dict_type_)) return Checkpoint::OrderedDict{entries(object)};
    return entries(object);
  }

  std::string where() const {
    std::string place = "obj";
    for (const Checkpoint::Key& key : path_) {
      const auto* name = std::get_if<std::string>(&key);
      place += "[" + (name != nullptr ? io::quote(*name) : std::to_string(std::get<1>(key))) + "]";
    }
    return place;
  }

  void spend(size_t bytes) {
    spent_ += bytes;
    PLAIT_CHECK_AS(ValueError, spent_ <= io::kMaxHeaderBytes,
                   "save: the plain values outgrow the header's {} bytes at {}; keep bulk data in "
                   "tensors",
                   io::kMaxHeaderBytes, where());
  }

  std::string text(nb::handle object) {
    std::string value;
    PLAIT_CHECK_AS(ValueError, nb::try_cast(object, value),
                   "save: a string with a lone surrogate has no UTF-8 form, at {}", where());
    spend(value.size());
    return value;
  }

  Checkpoint::Key key(nb::handle object) {
    if (PyUnicode_Check(object.ptr())) return text(object);
    return nb::cast<int64_t>(object);
  }

  Checkpoint convert_under(const Checkpoint::Key& key, nb::handle object) {
    PLAIT_CHECK_AS(ValueError, path_.size() < io::kMaxNesting,
                   "save: containers are nested more than {} deep, or one contains itself",
                   io::kMaxNesting);
    path_.push_back(key);
    Checkpoint converted = convert(object);
    path_.pop_back();
    return converted;
  }

  Checkpoint::List items(nb::handle sequence) {
    Checkpoint::List list;
    for (const nb::handle item : sequence) {
      list.push_back(convert_under(static_cast<int64_t>(list.size()), item));
    }
    return list;
  }

  Checkpoint::Dict entries(nb::handle mapping) {
    Checkpoint::Dict dict;
    for (const nb::handle name : mapping) {
      const Checkpoint::Key converted = key(name);
      dict.emplace_back(converted, convert_under(converted, nb::object(mapping[name])));
    }
    return dict;
  }

  nb::object size_type_ = nb::borrow(nb::cast(Dims()).type());
  nb::object ordered_dict_type_ = ordered_dict_type();
  nb::object take_apart_ = python_types("Saver");
  std::vector<Checkpoint::Key> path_;
  size_t spent_ = 0;
};

/// The inverse. `place` is called once with each stored tensor and its origin, and gives what
/// stands for it. `name` is the file's.
class ToPython {
 public:
  ToPython(nb::callable place, nb::object name)
      : place_(std::move(place)), name_(std::move(name)) {}

  io::Origins origins;

  nb::object convert(const Checkpoint& checkpoint) {
    const std::string& type = checkpoint.python_type();
    // An array has no device to go to.
    const bool is_array = type == "numpy.ndarray" && checkpoint.is<Tensor>();
    nb::object value = is_array ? nb::cast(checkpoint.as<Tensor>())
                                : std::visit([this](const auto& held) { return object(held); },
                                             checkpoint.value());
    if (type.empty()) return value;
    return put_together_(name_, type, value, convert(checkpoint.details()));
  }

 private:
  template <typename Plain>
  static nb::object object(const Plain& value) {
    return nb::cast(value, nb::rv_policy::copy);
  }
  static nb::object object(Checkpoint::None /*none*/) { return nb::none(); }
  static nb::object object(const Checkpoint::Bytes& bytes) {
    return nb::bytes(bytes.data.data(), bytes.data.size());
  }
  nb::object object(const Tensor& tensor) {
    nb::object& placed = placed_[&tensor.impl()];
    if (placed.is_valid()) return placed;
    const io::Origin& origin = origins[&tensor.impl()];
    if (!origin.base.defined()) return placed = place_(tensor, origin.device);
    const Tensor base = nb::cast<Tensor>(object(origin.base)).detach().contiguous();
    const Tensor view = io::view_of(base, tensor.impl().layout);
    return placed = nb::cast(view.requires_grad_(tensor.requires_grad()));
  }
  nb::object object(const Checkpoint::List& items) {
    nb::list list;
    for (const Checkpoint& item : items) list.append(convert(item));
    return list;
  }
  nb::object object(const Checkpoint::Tuple& tuple) { return nb::tuple(object(tuple.items)); }
  nb::object object(const Checkpoint::Dict& entries) {
    nb::dict dict;
    for (const auto& [key, value] : entries) {
      dict[std::visit([](const auto& either) { return nb::cast(either); }, key)] = convert(value);
    }
    return dict;
  }
  nb::object object(const Checkpoint::OrderedDict& dict) {
    return ordered_dict_type()(object(dict.items));
  }

  nb::callable place_;
  nb::object name_;
  nb::object put_together_ = python_types("Loader");
  std::unordered_map<const TensorImpl*, nb::object> placed_;
};

std::string path_of(const nb::bytes& encoded) { return {encoded.c_str(), encoded.size()}; }

// File objects get copies, not views: one that kept a view would outlive the memory.

void save_to_stream(nb::handle object, const nb::callable& write) {
  io::write_checkpoint(FromPython().convert(object), [&](std::span<const std::byte> bytes) {
    write(nb::bytes(bytes.data(), bytes.size()));
  });
}

nb::object load_from_stream(const nb::callable& read, uint64_t size, const std::string& name,
                            const nb::callable& place) {
  const auto fill = [&](std::span<std::byte> bytes) {
    while (!bytes.empty()) {
      const nb::bytes piece(read(bytes.size()));
      if (piece.size() == 0 || piece.size() > bytes.size()) return false;
      std::memcpy(bytes.data(), piece.data(), piece.size());
      bytes = bytes.subspan(piece.size());
    }
    return true;
  };
  ToPython converter(place, nb::cast(name));
  return converter.convert(io::read_checkpoint(fill, size, name, converter.origins));
}

/// A vector whose bytes are the pieces in turn. Bools may spell true as any byte but zero.
Tensor read_vector(const nb::iterable& pieces, int64_t length, DType dtype) {
  interrupt_trace("loads a file");
  const Tensor vector = empty(length, {.dtype = dtype == DType::Bool ? DType::UInt8 : dtype});
  Storage& storage = *vector.impl().storage;
  std::span<char> rest(static_cast<char*>(storage.plain_buffer()), storage.bytes());
  for (const nb::handle item : pieces) {
    const nb::bytes piece(item);
    PLAIT_CHECK(piece.size() <= rest.size(), "a storage has more than its {} elements", length);
    std::copy_n(piece.c_str(), piece.size(), rest.data());
    rest = rest.subspan(piece.size());
  }
  PLAIT_CHECK(rest.empty(), "a storage of {} elements ends {} bytes early", length, rest.size());
  return vector.to(dtype);
}

}  // namespace

nb::object to_python(const Checkpoint& checkpoint) {
  return ToPython(nb::borrow<nb::callable>(nb::cpp_function(
                      [](const Tensor& tensor, nb::handle /*origin*/) { return tensor; })),
                  nb::none())
      .convert(checkpoint);
}

void bind_serialize(Binder& binder) {
  def(
      binder.module, "_write_file(op, path, pieces)",
      [](const std::string& op, const nb::bytes& path, nb::handle pieces) {
        io::write_file(op, path_of(path), [&](io::Write write) {
          for (const nb::handle piece : pieces) {
            const auto data = nb::cast<nb::bytes>(piece);
            write(std::as_bytes(std::span(data.c_str(), data.size())));
          }
        });
      },
      "Replaces a file atomically, with the bytes that an iterable gives.");
  def(binder.module, "_read_vector(pieces, length, dtype)", read_vector);
  def(binder.module, "_save_to_path(obj, path)", [](nb::handle object, const nb::bytes& path) {
    save(FromPython().convert(object), path_of(path));
  });
  def(binder.module, "_load_from_path(path, place)",
      [](const nb::bytes& path, const nb::callable& place) {
        ToPython converter(place, path);
        return converter.convert(io::read_file(path_of(path), converter.origins));
      });
  def(binder.module, "_save_to_stream(obj?, write)", save_to_stream);
  def(binder.module, "_load_from_stream(read, size, name, place)", load_from_stream);
}

}  // namespace plait::python
