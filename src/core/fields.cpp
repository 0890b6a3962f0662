#include "core/fields.h"

#include <algorithm>
#include <mutex>
#include <set>

#include "core/check.h"

namespace plait::fields {
namespace {

/// Text that lives as long as the process, as a literal does.
std::string_view interned(const std::string& text) {
  static std::mutex mutex;
  static auto& known = *new std::set<std::string>;
  const std::lock_guard lock(mutex);
  return *known.insert(text).first;
}

}  // namespace

std::string_view take_name(std::string_view& names) {
  const std::string_view name = names.substr(0, names.find(','));
  names.remove_prefix(std::min(names.size(), names.find_first_not_of(", ", name.size())));
  return name;
}

void check_number(int64_t given, int64_t kept) {
  PLAIT_CHECK(given == kept, "expected a smaller number than {}", given);
}

void check_length(size_t given, size_t kept) {
  PLAIT_CHECK(given == kept, "expected {} items, but got {}", kept, given);
}

void visit(FieldVisitor& visitor, std::string_view& text) {
  std::string copy(text);
  visitor.visit(copy);
  if (copy != text) text = interned(copy);
}

void visit(FieldVisitor& visitor, DimSet& dims) {
  Dims list;
  for (int64_t d = 0; d < kMaxDims; ++d) {
    if (dims.contains(d)) list.push_back(d);
  }
  visit(visitor, list);
  dims = DimSet("load", list, kMaxDims);
}

}  // namespace plait::fields
