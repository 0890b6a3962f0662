#pragma once

#include <array>
#include <cstring>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "backends/cuda/api.h"
#include "plait/half.h"

namespace mock {

using namespace plait::cuda;
using Work = std::function<void()>;

struct Stream {
  std::deque<Work> pending;
  size_t done = 0;
  std::vector<Work>* capture = nullptr;
};

/// Returns the driver's status. `counter` is the name under which `mock_count` reports it.
int queue(Handle handle, const char* counter, Work work);
void note(const char* counter);
/// What `mock_fail` has asked this call of a function to return, or 0.
int planned_failure(const char* function);

/// An array of one of cuBLAS's types.
struct Array {
  auto visit(int64_t i, const auto& use) const {
    void* memory = const_cast<void*>(data);
    if (type == kBlasFloat16) return use(static_cast<plait::Float16*>(memory)[i]);
    if (type == kBlasBFloat16) return use(static_cast<plait::BFloat16*>(memory)[i]);
    if (type == kBlasFloat32) return use(static_cast<float*>(memory)[i]);
    return use(static_cast<double*>(memory)[i]);
  }
  double get(int64_t i) const {
    return visit(i, [](auto element) { return static_cast<double>(element); });
  }
  void set(int64_t i, double value) const {
    visit(i, [&]<typename T>(T& element) {
      element = T(static_cast<std::conditional_t<std::is_class_v<T>, float, T>>(value));
    });
  }

  const void* data;
  int type;
};

void for_each_index(const std::array<int, 5>& sizes, const auto& visit) {
  for (int i = 0; i < sizes[0] * sizes[1] * sizes[2] * sizes[3] * sizes[4]; ++i) {
    std::array<int, 5> index{};
    for (int d = 4, rest = i; d >= 0; rest /= sizes[d--]) index[d] = rest % sizes[d];
    visit(index);
  }
}

/// A descriptor of either library: the bytes of each attribute.
struct Described {
  void set(int attribute, const void* values, size_t bytes) {
    attributes[attribute].assign(static_cast<const char*>(values), bytes);
  }
  template <typename T>
  T get(int attribute, size_t index = 0, T otherwise = {}) const {
    const auto found = attributes.find(attribute);
    if (found == attributes.end()) return otherwise;
    std::memcpy(&otherwise, found->second.data() + index * sizeof(T), sizeof(T));
    return otherwise;
  }

  std::map<int, std::string> attributes{};
};

}  // namespace mock
