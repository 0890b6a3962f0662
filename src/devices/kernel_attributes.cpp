#include "devices/kernel_attributes.h"

#include <algorithm>
#include <charconv>
#include <string>

#include "graph/attributes.h"

namespace plait::devices {

const Checkpoint& KernelAttributes::find(std::string_view name) const {
  if (!described_) described_ = graph::describe_attributes(use_);
  const Checkpoint* found = &*described_;
  for (std::string_view rest = name; !rest.empty();) {
    const std::string part(rest.substr(0, rest.find('.')));
    rest.remove_prefix(std::min(rest.size(), part.size() + 1));
    size_t index = SIZE_MAX;
    std::from_chars(part.data(), part.data() + part.size(), index);
    const bool is_item = found->is<Checkpoint::List>() && index < found->items().size();
    PLAIT_CHECK(is_item || (found->is<Checkpoint::Dict>() && found->contains(part)),
                "{}: expected the name of one of the attributes ({}), but got '{}'", use_.name,
                graph::to_text(*described_), name);
    found = is_item ? &found->items()[index] : &found->at(part);
  }
  return *found;
}

Scalar KernelAttributes::number(std::string_view name) const {
  if (name == "seed") return use_.type->random_stream(use_.attributes).seed;
  if (name == "counter") return use_.type->random_stream(use_.attributes).counter;
  const Checkpoint& value = find(name);
  if (value.is<bool>()) return value.as<bool>();
  if (value.is<Checkpoint::None>()) return std::numeric_limits<double>::quiet_NaN();
  return value.is<double>() ? Scalar(value.as<double>()) : Scalar(value.as<int64_t>());
}

Dims KernelAttributes::list(std::string_view name) const {
  Dims values;
  for (const Checkpoint& item : find(name).items()) values.push_back(item.as<int64_t>());
  return values;
}

}  // namespace plait::devices
