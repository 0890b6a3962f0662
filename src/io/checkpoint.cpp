#include <algorithm>
#include <array>
#include <string_view>
#include <utility>

#include "core/check.h"
#include "io/format.h"
#include "plait/serialize.h"

namespace plait {
namespace {

std::string_view type_name(const Checkpoint::Variant& value) {
  constexpr std::array<std::string_view, std::variant_size_v<Checkpoint::Variant>> kNames = {
      "None",    "a bool",   "an integer", "a float", "a string", "bytes",  "a tensor",
      "a dtype", "a device", "a size",     "a list",  "a tuple",  "a dict", "an ordered dict"};
  return kNames[value.index()];
}

std::string key_text(const Checkpoint::Key& key) {
  if (const auto* text = std::get_if<std::string>(&key)) return io::quote(*text);
  return std::to_string(std::get<int64_t>(key));
}

const Checkpoint* find(const Checkpoint::Dict& entries, const Checkpoint::Key& key) {
  const auto entry = std::find_if(entries.begin(), entries.end(),
                                  [&](const auto& candidate) { return candidate.first == key; });
  return entry == entries.end() ? nullptr : &entry->second;
}

}  // namespace

struct Checkpoint::Annotation {
  std::string type;
  Checkpoint details;
};

Checkpoint::Checkpoint() = default;
Checkpoint::Checkpoint(std::in_place_t /*tag*/, bool value) : value_(value) {}
Checkpoint::Checkpoint(std::in_place_t /*tag*/, int64_t value) : value_(value) {}
Checkpoint::Checkpoint(std::in_place_t /*tag*/, uint64_t value)
    : value_(static_cast<int64_t>(value)) {
  PLAIT_CHECK_AS(ValueError, std::in_range<int64_t>(value),
                 "Checkpoint: expected an integer that fits int64, but got {}", value);
}
Checkpoint::Checkpoint(double value) : value_(value) {}
Checkpoint::Checkpoint(std::string value) : value_(std::move(value)) {}
Checkpoint::Checkpoint(const char* value) : Checkpoint(std::string(value)) {}
Checkpoint::Checkpoint(Bytes value) : value_(std::move(value)) {}
Checkpoint::Checkpoint(Tensor value) {
  if (value.defined()) value_ = std::move(value);
}
Checkpoint::Checkpoint(DType value) : value_(value) {}
Checkpoint::Checkpoint(Device value) : value_(value) {}
Checkpoint::Checkpoint(Dims value) : value_(std::move(value)) {}
Checkpoint::Checkpoint(List value) : value_(std::move(value)) {}
Checkpoint::Checkpoint(Tuple value) : value_(std::move(value)) {}
Checkpoint::Checkpoint(Dict value) : value_(std::move(value)) {}
Checkpoint::Checkpoint(OrderedDict value) : value_(std::move(value)) {}
Checkpoint::Checkpoint(const StateDict& tensors)
    : Checkpoint(OrderedDict{Dict(tensors.begin(), tensors.end())}) {}

Checkpoint::Checkpoint(const Checkpoint& other) = default;
Checkpoint::Checkpoint(Checkpoint&& other) noexcept = default;
Checkpoint& Checkpoint::operator=(Checkpoint&& other) noexcept = default;
Checkpoint::~Checkpoint() = default;

// It copies first, since `other` may be a part of this, as in `run = run.at("model")`.
Checkpoint& Checkpoint::operator=(const Checkpoint& other) { return *this = Checkpoint(other); }

const Checkpoint::List& Checkpoint::items() const {
  return is<Tuple>() ? as<Tuple>().items : as<List>();
}

const Checkpoint::Dict& Checkpoint::entries() const {
  return is<OrderedDict>() ? as<OrderedDict>().items : as<Dict>();
}

bool Checkpoint::contains(const Key& key) const { return find(entries(), key) != nullptr; }

const Checkpoint& Checkpoint::at(const Key& key) const {
  const Checkpoint* found = find(entries(), key);
  PLAIT_CHECK_AS(IndexError, found != nullptr, "checkpoint: there is no key {}", key_text(key));
  return *found;
}

StateDict Checkpoint::state_dict() const {
  StateDict tensors;
  for (const auto& [key, value] : entries()) {
    const auto* name = std::get_if<std::string>(&key);
    PLAIT_CHECK_AS(TypeError, name != nullptr && value.is<Tensor>(),
                   "state_dict: expected only tensors under string keys, but got {} under {}",
                   type_name(value.value()), key_text(key));
    tensors.emplace_back(*name, value.as<Tensor>());
  }
  return tensors;
}

const std::string& Checkpoint::python_type() const {
  static const auto& none = *new std::string;
  return annotation_ ? annotation_->type : none;
}

const Checkpoint& Checkpoint::details() const {
  static const auto& none = *new Checkpoint;
  return annotation_ ? annotation_->details : none;
}

Checkpoint Checkpoint::with_python_type(std::string type, Checkpoint details) && {
  PLAIT_CHECK_AS(ValueError, !type.empty(), "with_python_type: expected a name, but got none");
  annotation_ = std::make_shared<Annotation>(Annotation{std::move(type), std::move(details)});
  return std::move(*this);
}

void Checkpoint::throw_other_type(const Variant& expected) const {
  fail<TypeError>("checkpoint: expected {}, but got {}", type_name(expected), type_name(value_));
}

}  // namespace plait
