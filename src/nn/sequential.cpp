#include "plait/nn/sequential.h"

#include "core/check.h"

namespace plait::nn {

Layer& Sequential::operator[](int64_t index) {
  PLAIT_CHECK_AS(IndexError, index >= -size() && index < size(),
                 "Sequential: index {} is out of range for length {}", index, size());
  return *layers_[static_cast<size_t>(index < 0 ? index + size() : index)];
}

Tensor Sequential::forward(const Tensor& input) {
  Tensor result = input;
  for (Layer* layer : layers_) result = layer->forward(result);
  return result;
}

}  // namespace plait::nn
