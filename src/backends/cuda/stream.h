#pragma once

#include <memory>

#include "backends/cuda/api.h"
#include "backends/gpu/target.h"

namespace plait::cuda {

struct Kernel final : gpu::Binary {
  Handle function = nullptr;
};

std::unique_ptr<plugin::Stream> make_stream(gpu::Target& device, Handle context, bool is_default);

}  // namespace plait::cuda
