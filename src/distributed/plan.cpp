#include "distributed/plan.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>
#include <map>
#include <utility>

#include "core/check.h"

namespace plait::distributed {

Plan::Slot Plan::add(Layout layout, DType dtype) {
  layout.offset = ceil_div(bytes, itemsize(dtype));
  bytes = (layout.offset + layout.numel()) * itemsize(dtype);
  return {std::move(layout), dtype};
}

void Plan::add_message(Step::Kind kind, const Slot& slot, int peer, int tag, std::string agreed) {
  moves.push_back({{kind, slot.bytes(), peer, tag}, slot.first_byte(), std::move(agreed)});
}

std::string describe(DType dtype, const Dims& shape) { return fmt::format("{}{}", dtype, shape); }

uint64_t hash_of(std::string_view text) { return XXH64(text.data(), text.size(), 0); }

std::string name_ranks(const std::vector<int>& ranks) {
  constexpr size_t kLongest = 60;
  std::string text = ranks.size() == 1 ? "rank " : "ranks ";
  for (size_t first = 0, last = 0; first < ranks.size(); first = ++last) {
    if (text.size() > kLongest) return fmt::format("{} and {} more", text, ranks.size() - first);
    while (last + 1 < ranks.size() && ranks[last + 1] == ranks[last] + 1) ++last;
    text += fmt::format("{}{}", first > 0 ? ", " : "", ranks[first]);
    if (last > first) text += fmt::format("-{}", ranks[last]);
  }
  return text;
}

std::string list_sides(const std::vector<int>& ranks, const std::vector<std::string>& said) {
  constexpr size_t kMostSides = 8;
  std::map<std::string_view, std::vector<int>> by_text;
  for (size_t i = 0; i < ranks.size(); ++i) by_text[said[i]].push_back(ranks[i]);
  std::map<std::vector<int>, std::string_view> sides;
  for (auto& [text, who] : by_text) {
    std::ranges::sort(who);
    sides.emplace(std::move(who), text);
  }
  std::string message;
  size_t shown = 0;
  for (const auto& [who, text] : sides) {
    if (shown++ == kMostSides) return message + "\n  ...";
    message += fmt::format("\n  {}: {}", name_ranks(who), text);
  }
  return message;
}

std::string disagreement(std::string_view op, const std::vector<int>& ranks,
                         const std::vector<std::string>& said) {
  return fmt::format("{}: the ranks do not match{}", op, list_sides(ranks, said));
}

}  // namespace plait::distributed
