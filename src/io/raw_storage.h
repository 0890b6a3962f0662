#pragma once

// Tensors as their memory and a layout, which is how Python copies and pickles them.

#include <optional>
#include <string>
#include <string_view>

#include "core/layout.h"
#include "plait/tensor.h"

namespace plait::io {

/// All the bytes of the tensor's storage, as a uint8 vector that shares them.
Tensor storage_bytes(const Tensor& tensor);
/// A tensor whose storage is a copy of the whole of this one's.
Tensor copy_storage(const Tensor& tensor);
/// The layout and the dtype of `model` over the storage of `owner`.
Tensor over_storage_of(const Tensor& owner, const Tensor& model);

/// From the memory between the first element and the last, of which `meta` has none. It checks
/// everything, since that may be damaged.
Tensor from_bytes(std::optional<std::string_view> data, const std::string& dtype,
                  const Layout& layout, const std::string& device);

}  // namespace plait::io
