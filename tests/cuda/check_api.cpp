// Compiles only if plait's declarations of NVIDIA's interfaces agree with NVIDIA's own headers.

#include <cublasLt.h>
#include <cuda.h>
#include <cudnn.h>
#include <cufft.h>
#include <nvrtc.h>

#include <type_traits>

#include "backends/cuda/api.h"

namespace plait::cuda {
namespace {

/// Whether a value of one type can be passed as the other.
template <typename Ours, typename Theirs>
constexpr bool agree() {
  if constexpr (std::is_same_v<Ours, void*> || std::is_same_v<Ours, const void*>) {
    return std::is_pointer_v<Theirs>;
  } else if constexpr (std::is_pointer_v<Ours>) {
    return std::is_pointer_v<Theirs> && agree<std::remove_cv_t<std::remove_pointer_t<Ours>>,
                                              std::remove_cv_t<std::remove_pointer_t<Theirs>>>();
  } else if constexpr (std::is_same_v<Ours, ProductMethod>) {
    return sizeof(Ours) == sizeof(Theirs) && offsetof(Ours, algorithm) == offsetof(Theirs, algo) &&
           offsetof(Ours, workspace_bytes) == offsetof(Theirs, workspaceSize) &&
           offsetof(Ours, status) == offsetof(Theirs, state);
  } else {
    return std::is_same_v<Ours, Theirs> ||
           (std::is_same_v<Ours, int> && std::is_enum_v<Theirs> && sizeof(Theirs) == sizeof(int));
  }
}

template <typename Result, typename... Ours, typename TheirResult, typename... Theirs>
constexpr bool agree(Result (* /*ours*/)(Ours...), TheirResult (* /*theirs*/)(Theirs...)) {
  return agree<Result, TheirResult>() && (agree<Ours, Theirs>() && ...);
}

#define PLAIT_SAME_VALUE(name, theirs, value) static_assert(name == static_cast<int>(theirs));
PLAIT_CUDA_CONSTANTS(PLAIT_SAME_VALUE)

#define PLAIT_SAME_SIGNATURE(Result, name, ...) \
  static_assert(agree(static_cast<Result (*)(__VA_ARGS__)>(nullptr), name), #name);
PLAIT_DRIVER_FUNCTIONS(PLAIT_SAME_SIGNATURE)
PLAIT_NVRTC_FUNCTIONS(PLAIT_SAME_SIGNATURE)
PLAIT_CUBLAS_FUNCTIONS(PLAIT_SAME_SIGNATURE)
PLAIT_CUFFT_FUNCTIONS(PLAIT_SAME_SIGNATURE)
PLAIT_CUDNN_FUNCTIONS(PLAIT_SAME_SIGNATURE)

}  // namespace
}  // namespace plait::cuda
