#pragma once

#include <concepts>
#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "plait/tensor.h"

namespace plait {

/// Named tensors in order, such as a model's parameters and buffers.
using StateDict = std::vector<std::pair<std::string, Tensor>>;

/// What a checkpoint file holds: a tensor, a plain value, or a container of further checkpoints.
///
///     save(Checkpoint::Dict{{"epoch", 3}, {"model", weights}}, "run.safetensors");
///     const Checkpoint run = load("run.safetensors");
///     const int64_t epoch = run.at("epoch").as<int64_t>();
///     const StateDict restored = run.at("model").state_dict();
class Checkpoint {
 public:
  using None = std::monostate;
  using Key = std::variant<std::string, int64_t>;
  using List = std::vector<Checkpoint>;
  /// Keeps its order.
  using Dict = std::vector<std::pair<Key, Checkpoint>>;

  // These differ from the above, and from a string, which is UTF-8, by their type in Python.
  struct Tuple {
    List items;
  };
  struct OrderedDict {
    Dict items;
  };
  struct Bytes {
    std::string data;
  };

  using Variant = std::variant<None, bool, int64_t, double, std::string, Bytes, Tensor, DType,
                               Device, Dims, List, Tuple, Dict, OrderedDict>;

  Checkpoint();
  template <std::same_as<bool> Bool>
  Checkpoint(Bool value) : Checkpoint(std::in_place, value) {}
  template <std::signed_integral Int>
  Checkpoint(Int value) : Checkpoint(std::in_place, static_cast<int64_t>(value)) {}
  /// Throws ValueError from 2^63 on.
  template <std::unsigned_integral Int>
  requires(!std::same_as<Int, bool>) Checkpoint(Int value)
      : Checkpoint(std::in_place, static_cast<uint64_t>(value)) {}
  Checkpoint(double value);
  Checkpoint(std::string value);
  Checkpoint(const char* value);
  Checkpoint(Bytes value);
  /// An undefined tensor becomes None.
  Checkpoint(Tensor value);
  Checkpoint(DType value);
  Checkpoint(Device value);
  Checkpoint(Dims value);
  Checkpoint(List value);
  Checkpoint(Tuple value);
  Checkpoint(Dict value);
  Checkpoint(OrderedDict value);
  /// Becomes an OrderedDict, as a module's state is in Python.
  Checkpoint(const StateDict& tensors);

  Checkpoint(const Checkpoint& other);
  Checkpoint(Checkpoint&& other) noexcept;
  Checkpoint& operator=(const Checkpoint& other);
  Checkpoint& operator=(Checkpoint&& other) noexcept;
  ~Checkpoint();

  const Variant& value() const { return value_; }

  /// Whether this holds a `T`, which is one of the types in `Variant`.
  template <typename T>
  bool is() const {
    return std::holds_alternative<T>(value_);
  }
  /// Throws TypeError unless this holds a `T`.
  template <typename T>
  const T& as() const {
    if (!is<T>()) throw_other_type(Variant(std::in_place_type<T>));
    return std::get<T>(value_);
  }

  /// The items of a List or Tuple.
  const List& items() const;
  /// The entries of a Dict or OrderedDict.
  const Dict& entries() const;
  bool contains(const Key& key) const;
  /// The value under `key` in a Dict or OrderedDict. Throws IndexError if there is none.
  const Checkpoint& at(const Key& key) const;
  /// The entries of a Dict or OrderedDict that holds only tensors under string keys.
  StateDict state_dict() const;

  /// Python's type, if the value is only its plain form, and otherwise empty. A "set" is a List and
  /// a "numpy.ndarray" a Tensor, for example; docs/checkpoints.md lists them all.
  const std::string& python_type() const;
  /// What that type needs beside the value, or None.
  const Checkpoint& details() const;
  Checkpoint with_python_type(std::string type, Checkpoint details = {}) &&;

 private:
  Checkpoint(std::in_place_t, bool value);
  Checkpoint(std::in_place_t, int64_t value);
  Checkpoint(std::in_place_t, uint64_t value);
  [[noreturn]] void throw_other_type(const Variant& expected) const;

  struct Annotation;

  Variant value_;
  std::shared_ptr<const Annotation> annotation_;
};

/// Writes a safetensors file with checksums; see docs/checkpoints.md. A file already at `path` is
/// replaced atomically, so it survives any failure.
void save(const Checkpoint& checkpoint, const std::string& path);

/// Reads what `save` wrote, or any safetensors file as a Dict of tensors. Tensors are on the CPU.
/// A truncated or corrupt file is an Error that names it.
Checkpoint load(const std::string& path);

}  // namespace plait
