#pragma once

#include "backends/cuda/libraries.h"
#include "backends/gpu/target.h"

namespace plait::cuda {

/// cuFFT's plan for one size of transform, on one stream.
class FourierPlan {
 public:
  FourierPlan(const gpu::ComplexLines& lines, Handle context);
  FourierPlan(const FourierPlan&) = delete;
  FourierPlan& operator=(const FourierPlan&) = delete;
  ~FourierPlan();

  void run(plugin::Address lines, Handle stream, plugin::Services& services) const;

 private:
  explicit FourierPlan(Handle context);

  Handle context_;
  int handle_ = 0;
  bool is_wide_ = false;
  size_t workspace_bytes_ = 0;
};

}  // namespace plait::cuda
