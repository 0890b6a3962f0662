#pragma once

// In inference a parameter is the same from call to call, so autocast's copy of it can be kept.
// That lies with the parameter's storage and is freed with it. Being steady itself, the copy can in
// turn have its packed form kept by a graph.

#include <memory>

#include "core/storage.h"
#include "plait/tensor.h"

namespace plait {

/// `parameter.to(dtype)`. Without gradients, the CPU keeps that from the second time that it is
/// asked for unchanged, so that training keeps nothing.
Tensor steady_cast(const Tensor& parameter, DType dtype);

/// Room beside a storage's casts for what kernels make of it. The caller guards what it puts there.
std::shared_ptr<void>& kernel_forms_of(Storage& storage);

}  // namespace plait
