#pragma once

// The IR as plain data. docs/graphs.md describes the format, which has to stay readable.

#include <string_view>
#include <type_traits>
#include <vector>

#include "graph/ir.h"
#include "plait/serialize.h"

namespace plait::graph {

Checkpoint::List list_of(const auto& items, const auto& convert) {
  Checkpoint::List list;
  for (const auto& item : items) list.push_back(convert(item));
  return list;
}

template <typename Convert>
auto vector_of(const Checkpoint& list, const Convert& convert) {
  std::vector<std::decay_t<decltype(convert(list))>> items;
  for (const Checkpoint& item : list.items()) items.push_back(convert(item));
  return items;
}

int64_t number_below(const Checkpoint& saved, int64_t end);

// `op` is for messages.

Checkpoint describe_ref(const Ref& ref);
Ref restore_ref(const Checkpoint& saved);
Checkpoint describe_buffer(const Buffer& buffer);
Buffer restore_buffer(const Checkpoint& saved);
Checkpoint describe_node(const Node& node, std::string_view op);
/// A kernel's op is left out, since it can only be made once the refs are verified.
Node restore_node(const Checkpoint& saved);
void restore_kernels(Ir& ir, const Checkpoint::List& saved_nodes, int64_t draws);

Checkpoint describe_ir(const Ir& ir, std::string_view op);
/// Takes all sizes and attributes from what `describe_ir` would give for the same ops.
void resize_ir(Ir& ir, const Checkpoint& described);

}  // namespace plait::graph
