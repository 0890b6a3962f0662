#pragma once

#include <string>

#include "plait/serialize.h"

namespace plait {

/// What tests/python/cpp_references.py wrote: states of Python's classes, and PyTorch's results.
inline const Checkpoint& references() {
  static const Checkpoint kFile = load(std::string(PLAIT_TEST_FILES) + "/training.safetensors");
  return kFile;
}

}  // namespace plait
