#include "core/layout.h"

#include <algorithm>
#include <numeric>
#include <ostream>

#include "core/check.h"
#include "plait/tensor.h"

namespace plait {
namespace {

/// `order` lists the dimensions from the slowest to the fastest.
Layout dense_in_order(const Dims& shape, const Dims& order) {
  Layout layout{shape, Dims::filled(shape.size(), 0)};
  uint64_t stride = 1;
  for (size_t i = order.size(); i-- > 0;) {
    layout.strides[order[i]] = static_cast<int64_t>(stride);
    stride *= std::max<int64_t>(shape[order[i]], 1);
  }
  return layout;
}

bool is_dense_in_order(const Layout& layout, const Dims& order) {
  int64_t stride = 1;
  for (size_t i = order.size(); i-- > 0;) {
    const int64_t size = layout.shape[order[i]];
    if (size != 1 && layout.strides[order[i]] != stride) return layout.numel() == 0;
    stride *= size;
  }
  return true;
}

Dims channels_last_order(int64_t rank) {
  Dims order = Dims::filled(rank, 0);
  std::iota(order.begin(), order.end(), 0);
  if (rank > 2) std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return order;
}

}  // namespace

std::string to_string(const Dims& dims) {
  std::string text;
  for (const int64_t value : dims) text += (text.empty() ? "" : ", ") + std::to_string(value);
  return "[" + text + "]";
}

std::ostream& operator<<(std::ostream& stream, const Dims& dims) {
  return stream << to_string(dims);
}

Layout Layout::contiguous(const Dims& shape) {
  // Braces would first zero all the inline room, which shows in the time of a small op.
  Layout layout;
  layout.shape = shape;
  layout.strides = shape;
  // Unsigned, since a shape is checked for overflow only when it is allocated.
  uint64_t stride = 1;
  for (size_t d = shape.size(); d-- > 0;) {
    layout.strides[d] = static_cast<int64_t>(stride);
    stride *= std::max<int64_t>(shape[d], 1);
  }
  return layout;
}

Layout Layout::channels_last(const Dims& shape) {
  return dense_in_order(shape, channels_last_order(shape.rank()));
}

Layout Layout::in_format(std::string_view op, const Dims& shape, MemoryFormat format) {
  PLAIT_CHECK(format != MemoryFormat::Preserve,
              "{}: expected a definite memory format, but got preserve_format", op);
  if (format == MemoryFormat::Contiguous) return contiguous(shape);
  const bool planar = format == MemoryFormat::ChannelsLast;
  PLAIT_CHECK(shape.rank() == (planar ? 4 : 5),
              "{}: expected a tensor of rank {} for the {} format, but got shape {}", op,
              planar ? 4 : 5, planar ? "channels_last" : "channels_last_3d", shape);
  return channels_last(shape);
}

Layout Layout::dense_like(const Dims& shape, const Dims& model) {
  return dense_in_order(shape, stride_order(model));
}

int64_t Layout::extent() const {
  int64_t last = 0;
  for (size_t d = 0; d < shape.size(); ++d) {
    if (shape[d] == 0) return 0;
    last += (shape[d] - 1) * strides[d];
  }
  return last + 1;
}

bool Layout::is_contiguous() const {
  int64_t stride = 1;
  for (size_t d = shape.size(); d-- > 0;) {
    if (shape[d] != 1 && strides[d] != stride) return numel() == 0;
    stride *= shape[d];
  }
  return true;
}

bool Layout::is_channels_last() const {
  return is_dense_in_order(*this, channels_last_order(rank()));
}

bool Layout::is_dense() const {
  return is_contiguous() || is_dense_in_order(*this, stride_order(strides));
}

bool Layout::repeats_elements() const {
  for (size_t d = 0; d < shape.size(); ++d) {
    if (shape[d] > 1 && strides[d] == 0) return numel() > 0;
  }
  return false;
}

Layout Layout::broadcast_to(const Dims& target) const {
  Layout result{target, Dims::filled(target.size(), 0), offset};
  const size_t added = target.size() - shape.size();
  for (size_t d = 0; d < shape.size(); ++d) {
    if (shape[d] == target[added + d]) result.strides[added + d] = strides[d];
  }
  return result;
}

std::optional<Layout> Layout::viewed_as(const Dims& target) const {
  Layout result = contiguous(target);
  result.offset = offset;
  if (rank() == 0 || numel() == 0 || (strides.back() == 1 && is_contiguous())) return result;

  // From the back, hand out the elements of each run of dimensions that has no gaps. A new
  // dimension must lie within one run.
  int64_t next = rank() - 1;
  int64_t left_in_run = 1;
  int64_t stride = strides.back();
  for (size_t d = target.size(); d-- > 0;) {
    if (left_in_run == 1 && target[d] != 1) {
      while (shape[next] == 1) --next;
      stride = strides[next];
      for (; next >= 0 && (shape[next] == 1 || strides[next] == stride * left_in_run); --next) {
        left_in_run *= shape[next];
      }
    }
    if (left_in_run % target[d] != 0) return std::nullopt;
    result.strides[d] = stride;
    stride *= target[d];
    left_in_run /= target[d];
  }
  return result;
}

Layout Layout::permuted(const Dims& order) const {
  Layout result = *this;
  for (size_t d = 0; d < order.size(); ++d) {
    result.shape[d] = shape[order[d]];
    result.strides[d] = strides[order[d]];
  }
  return result;
}

Layout Layout::narrowed(int64_t dim, int64_t start, int64_t length) const {
  Layout result = *this;
  result.shape[dim] = length;
  result.offset += start * strides[dim];
  return result;
}

Layout Layout::selected(int64_t dim, int64_t index) const {
  Layout result = narrowed(dim, index, 1);
  result.shape.erase(result.shape.begin() + dim);
  result.strides.erase(result.strides.begin() + dim);
  return result;
}

bool Layout::addresses_same_elements(const Layout& other) const {
  if (offset != other.offset || shape != other.shape) return false;
  for (size_t d = 0; d < shape.size(); ++d) {
    if (shape[d] != 1 && strides[d] != other.strides[d]) return false;
  }
  return true;
}

Dims stride_order(const Dims& strides) {
  Dims order = Dims::filled(strides.size(), 0);
  std::iota(order.begin(), order.end(), 0);
  std::sort(order.begin(), order.end(), [&](int64_t a, int64_t b) {
    return strides[a] != strides[b] ? strides[a] > strides[b] : a < b;
  });
  return order;
}

void check_shape(std::string_view op, const Dims& shape) {
  PLAIT_CHECK(shape.rank() <= kMaxDims, "{}: expected at most {} dimensions, but got {}", op,
              kMaxDims, shape.rank());
  // Starting at the largest element size keeps byte counts and byte strides representable too.
  int64_t bytes = 8;
  for (const int64_t size : shape) {
    PLAIT_CHECK(size >= 0, "{}: expected no negative dimension, but got shape {}", op, shape);
    PLAIT_CHECK(!__builtin_mul_overflow(bytes, std::max<int64_t>(size, 1), &bytes),
                "{}: expected fewer than 2^60 elements, but got shape {}", op, shape);
  }
}

Dims broadcast_shapes(std::string_view op, const Dims& a, const Dims& b) {
  const Dims& shorter = a.size() < b.size() ? a : b;
  Dims result = a.size() < b.size() ? b : a;
  const size_t added = result.size() - shorter.size();
  for (size_t d = 0; d < shorter.size(); ++d) {
    int64_t& size = result[added + d];
    PLAIT_CHECK(size == shorter[d] || size == 1 || shorter[d] == 1,
                "{}: expected shapes that broadcast, but got {} and {}, whose sizes differ at "
                "dimension {}",
                op, a, b, added + d);
    if (size == 1) size = shorter[d];
  }
  return result;
}

bool broadcasts_to(const Dims& shape, const Dims& target) {
  return shape.size() <= target.size() &&
         std::equal(shape.begin(), shape.end(), target.end() - shape.size(),
                    [](int64_t size, int64_t wanted) { return size == wanted || size == 1; });
}

int64_t wrap_dim(std::string_view op, int64_t dim, int64_t rank) {
  rank = std::max<int64_t>(rank, 1);
  PLAIT_CHECK_AS(IndexError, dim >= -rank && dim < rank,
                 "{}: dimension out of range: expected one in [{}, {}], but got {}", op, -rank,
                 rank - 1, dim);
  return dim < 0 ? dim + rank : dim;
}

DimSet::DimSet(std::string_view op, const Dims& dims, int64_t rank) {
  for (const int64_t dim : dims) {
    const int64_t wrapped = wrap_dim(op, dim, rank);
    PLAIT_CHECK(!contains(wrapped), "{}: expected distinct dimensions, but got {}", op, dims);
    insert(wrapped);
  }
}

}  // namespace plait
