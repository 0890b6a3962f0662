#include "io/views.h"

#include <algorithm>
#include <map>
#include <optional>
#include <utility>

#include "core/check.h"
#include "core/tensor_impl.h"
#include "plait/ops/creation.h"

namespace plait::io {
namespace {

const Layout& layout_of(const Tensor& tensor) { return tensor.impl().layout; }

int64_t end_of(const Tensor& tensor) {
  return layout_of(tensor).offset + layout_of(tensor).extent();
}

/// Leaves one index in each dimension that `expand` has stretched.
Layout without_repeats(Layout layout) {
  for (int64_t d = 0; d < layout.rank(); ++d) {
    if (layout.strides[d] == 0) layout.shape[d] = 1;
  }
  return layout;
}

/// Tensors of one storage and dtype, whose ranges of memory cover [begin, end) without a gap.
struct Cluster {
  const std::vector<Tensor>& tensors;
  /// In ascending order.
  std::vector<size_t> members;
  int64_t begin;
  int64_t end;

  Layout within(size_t member) const {
    Layout layout = layout_of(tensors[member]);
    layout.offset -= begin;
    return layout;
  }

  /// Columns of a matrix, for one, interleave without sharing any.
  bool shares_elements() const {
    const Tensor is_used = zeros(end - begin, {DType::Bool, Device()});
    int64_t total = 0;
    for (const size_t member : members) {
      total += view_of(is_used, without_repeats(within(member))).fill_(true).numel();
    }
    const auto* flags = is_used.data_ptr_briefly<bool>();
    return std::count(flags, flags + is_used.numel(), true) < total;
  }

  Tensor gathered() const {
    Tensor vector = zeros(end - begin, {tensors[members[0]].dtype(), Device()});
    for (const size_t member : members) {
      const Tensor& tensor = tensors[member];
      view_of(vector, without_repeats(within(member)))
          .copy_(alias(tensor, without_repeats(layout_of(tensor))));
    }
    return vector;
  }

  std::optional<Family> family() const {
    const Tensor& first = tensors[members[0]];
    const bool are_tied = std::ranges::all_of(members, [&](size_t member) {
      return layout_of(tensors[member]).addresses_same_elements(layout_of(first));
    });
    const auto whole = std::ranges::find_if(members, [&](size_t member) {
      return are_tied ||
             (tensors[member].is_contiguous() && tensors[member].numel() == end - begin);
    });
    if (whole == members.end() && !shares_elements()) return std::nullopt;
    Family family{whole == members.end() ? gathered() : tensors[*whole]};
    for (const size_t member : members) {
      if (tensors[member].is_same(family.base)) continue;
      family.views.push_back(
          {member, are_tied ? Layout::contiguous(first.shape()) : within(member)});
    }
    return family;
  }
};

}  // namespace

std::vector<Family> find_families(const std::vector<Tensor>& tensors) {
  std::map<std::pair<const Storage*, DType>, std::vector<size_t>> by_storage;
  for (size_t i = 0; i < tensors.size(); ++i) {
    const TensorImpl& impl = tensors[i].impl();
    if (impl.layout.numel() > 0) by_storage[{impl.storage.get(), impl.dtype}].push_back(i);
  }
  std::vector<Family> families;
  for (auto& [storage, places] : by_storage) {
    const auto offset = [&](size_t place) { return layout_of(tensors[place]).offset; };
    std::ranges::sort(places, {}, offset);
    for (auto next = places.begin(); next != places.end();) {
      Cluster cluster{tensors, {}, offset(*next), end_of(tensors[*next])};
      for (; next != places.end() && offset(*next) < cluster.end; ++next) {
        cluster.members.push_back(*next);
        cluster.end = std::max(cluster.end, end_of(tensors[*next]));
      }
      if (cluster.members.size() == 1) continue;
      std::ranges::sort(cluster.members);
      if (std::optional<Family> family = cluster.family()) families.push_back(std::move(*family));
    }
  }
  // Addresses differ from run to run, and a file must not.
  std::ranges::sort(families, {}, [](const Family& family) { return family.views[0].tensor; });
  return families;
}

Tensor view_of(const Tensor& base, Layout layout) {
  check_shape("view", layout.shape);
  // Counted down, since a sum could overflow.
  int64_t room = layout.offset < 0 ? -1 : base.numel() - 1 - layout.offset;
  bool fits = room >= 0 && layout.numel() > 0 && layout.strides.size() == layout.shape.size();
  for (size_t d = 0; fits && d < layout.shape.size(); ++d) {
    const int64_t steps = layout.shape[d] - 1;
    const int64_t stride = layout.strides[d];
    fits = stride >= 0 && stride <= (steps == 0 ? INT64_MAX / 8 : room / steps);
    if (fits) room -= stride * steps;
  }
  PLAIT_CHECK(fits, "a view of shape {}, strides {} and offset {} does not lie within {} elements",
              layout.shape, layout.strides, layout.offset, base.numel());
  layout.offset += layout_of(base).offset;
  return alias(base, std::move(layout));
}

}  // namespace plait::io
