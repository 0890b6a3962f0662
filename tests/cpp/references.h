#pragma once

#include <string>

#include "plait/serialize.h"

namespace plait {

/// States of Python's classes, and PyTorch's results, from tests/python/kits/cpp_references.py.
inline const Checkpoint& references() {
  static const Checkpoint kFile = load(std::string(PLAIT_TEST_FILES) + "/training.safetensors");
  return kFile;
}

}  // namespace plait
