#pragma once

#include <memory>
#include <span>

#include "core/backend.h"

namespace plait::devices {

class PluginBackend;

/// Replays the stretches between the steps that need the host, as CUDA graphs do.
std::unique_ptr<Repeater> make_capturing_repeater(PluginBackend& backend,
                                                  std::span<const Repeater::Step> steps);

}  // namespace plait::devices
