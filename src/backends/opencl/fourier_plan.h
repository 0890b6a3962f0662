#pragma once

#include <memory>

#include "backends/opencl/device.h"

namespace plait::opencl {

/// VkFFT's kernels for one size of transform.
class FourierPlan {
 public:
  FourierPlan(const gpu::ComplexLines& lines, cl_command_queue queue);
  ~FourierPlan();

  void run(Device::Place lines);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace plait::opencl
