// cuFFT as the plain sums of its manual.

#include <algorithm>
#include <complex>
#include <cstdint>
#include <map>
#include <numbers>

#include "mock.h"

using namespace mock;

namespace {

constexpr int kInvalidPlan = 1;
constexpr int kInvalidValue = 4;
constexpr size_t kWorkspaceBytes = 4096;

struct Plan {
  bool allocates = true;
  int type = 0;
  int64_t length = 0;
  int64_t count = 0;
  Handle stream = nullptr;
  void* workspace = nullptr;
};

std::map<int, Plan>& plans() {
  static auto& table = *new std::map<int, Plan>;
  return table;
}

template <typename T>
int execute(int handle, int type, void* input, void* output, int direction) {
  if (!plans().contains(handle)) return kInvalidPlan;
  const Plan plan = plans()[handle];
  if (plan.type != type || plan.allocates || plan.workspace == nullptr) return kInvalidValue;
  return queue(plan.stream, "transforms", [=] {
    // A real plan's tables would be gone.
    if (!plans().contains(handle)) return;
    std::fill_n(static_cast<char*>(plan.workspace), kWorkspaceBytes, -1);
    const int64_t n = plan.length;
    std::vector<std::complex<double>> roots(n);
    for (int64_t k = 0; k < n; ++k) {
      roots[k] = std::polar(1.0, direction * 2 * std::numbers::pi * double(k) / double(n));
    }
    for (int64_t start = 0; start < plan.count * n; start += n) {
      const auto* first = static_cast<std::complex<T>*>(input) + start;
      const std::vector<std::complex<double>> line(first, first + n);
      for (int64_t k = 0; k < n; ++k) {
        std::complex<double> sum;
        for (int64_t j = 0; j < n; ++j) sum += line[j] * roots[j * k % n];
        static_cast<std::complex<T>*>(output)[start + k] = std::complex<T>(sum);
      }
    }
  });
}

}  // namespace

extern "C" {

int cufftCreate(int* handle) {
  static int made = 0;
  *handle = ++made;
  return plans()[*handle] = {}, 0;
}
int cufftDestroy(int handle) { return plans().erase(handle) == 1 ? 0 : kInvalidPlan; }
int cufftSetAutoAllocation(int handle, int allocates) {
  return plans().at(handle).allocates = allocates != 0, 0;
}
int cufftSetStream(int handle, Handle stream) { return plans().at(handle).stream = stream, 0; }
int cufftSetWorkArea(int handle, void* area) { return plans().at(handle).workspace = area, 0; }

int cufftMakePlanMany64(int handle, int rank, const int64_t* lengths, const int64_t* input_sizes,
                        int64_t, int64_t, const int64_t* output_sizes, int64_t, int64_t, int type,
                        int64_t count, size_t* bytes) {
  if (rank != 1 || input_sizes != nullptr || output_sizes != nullptr) return kInvalidValue;
  Plan& plan = plans().at(handle);
  plan.type = type;
  plan.length = lengths[0];
  plan.count = count;
  return *bytes = kWorkspaceBytes, 0;
}

int cufftExecC2C(int handle, void* input, void* output, int direction) {
  return execute<float>(handle, kFftComplex64, input, output, direction);
}
int cufftExecZ2Z(int handle, void* input, void* output, int direction) {
  return execute<double>(handle, kFftComplex128, input, output, direction);
}

}  // extern "C"
