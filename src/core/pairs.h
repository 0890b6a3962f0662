#pragma once

#include "core/layout.h"

// A complex array is a real one with a last dimension of size 2, which holds each element's parts.

namespace plait {

/// Where the parts of a complex array lie.
inline Layout paired(Layout layout) {
  for (int64_t& stride : layout.strides) stride *= 2;
  layout.offset *= 2;
  layout.shape.push_back(2);
  layout.strides.push_back(1);
  return layout;
}

/// Whether a real array's elements lie in such pairs.
inline bool is_paired(const Layout& layout) {
  if (layout.rank() == 0 || layout.shape.back() != 2) return false;
  if (layout.numel() == 0) return true;
  for (int64_t d = 0; d + 1 < layout.rank(); ++d) {
    if (layout.shape[d] > 1 && layout.strides[d] % 2 != 0) return false;
  }
  return layout.strides.back() == 1 && layout.offset % 2 == 0;
}

/// The reverse of `paired`.
inline Layout unpaired(const Layout& layout) {
  Layout result = layout.selected(layout.rank() - 1, 0);
  for (int64_t& stride : result.strides) stride /= 2;
  result.offset /= 2;
  return result;
}

}  // namespace plait
