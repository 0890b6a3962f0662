// cuBLAS and cuDNN as plain loops, by the definitions in their manuals.

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdlib>

#include "mock.h"
#include "plait/half.h"

using namespace mock;

namespace {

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

double factor(const void* value, bool is_wide) {
  return is_wide ? *static_cast<const double*>(value) : *static_cast<const float*>(value);
}

struct Library {
  Handle stream = nullptr;
};

/// A tensor's or a filter's, with three spatial dimensions.
struct Descriptor {
  void assign(int dnn_type, int rank, const int* given_sizes, const int* given_strides) {
    type = dnn_type == kDnnBFloat16 ? kBlasBFloat16 : dnn_type;
    for (int d = 0; d < rank; ++d) {
      sizes[d < 2 ? d : d + 5 - rank] = given_sizes[d];
      strides[d < 2 ? d : d + 5 - rank] = given_strides[d];
    }
  }
  int64_t at(const std::array<int, 5>& index) const {
    int64_t offset = 0;
    for (size_t d = 0; d < index.size(); ++d) offset += int64_t{index[d]} * strides[d];
    return offset;
  }

  int type = 0;
  std::array<int, 5> sizes = {1, 1, 1, 1, 1};
  std::array<int, 5> strides{};
};

struct Convolution {
  std::array<int, 3> padding{};
  std::array<int, 3> stride = {1, 1, 1};
  std::array<int, 3> dilation = {1, 1, 1};
  int groups = 1;
  int math = kDnnDefaultMath;
};

void for_each_index(const std::array<int, 5>& sizes, const auto& visit) {
  for (int i = 0; i < sizes[0] * sizes[1] * sizes[2] * sizes[3] * sizes[4]; ++i) {
    std::array<int, 5> index{};
    for (int d = 4, rest = i; d >= 0; rest /= sizes[d--]) index[d] = rest % sizes[d];
    visit(index);
  }
}

constexpr int kDeterministicAlgorithm = 1;
/// It is rated well, and then refuses to run.
constexpr int kFickleAlgorithm = 3;
constexpr size_t kWorkspaceBytes = 4096;

/// The arrays are x, w and y, of which number `result` is computed.
int convolve(Handle library, size_t result, std::array<Handle, 3> handles,
             std::array<const void*, 3> data, Handle settings, int algorithm, void* workspace,
             size_t bytes) {
  if (algorithm == kFickleAlgorithm) return kDnnNotSupported;
  const auto of = [&](size_t i) { return *static_cast<Descriptor*>(handles[i]); };
  const std::array shapes = {of(0), of(1), of(2)};
  const Convolution c = *static_cast<Convolution*>(settings);
  const auto& [x, w, y] = shapes;
  bool is_sound = algorithm == kDeterministicAlgorithm && bytes >= kWorkspaceBytes &&
                  x.sizes[0] == y.sizes[0] && x.sizes[1] == w.sizes[1] * c.groups &&
                  y.sizes[1] == w.sizes[0];
  for (int d = 0; d < 3; ++d) {
    const int span = (w.sizes[d + 2] - 1) * c.dilation[d] + 1;
    is_sound =
        is_sound && y.sizes[d + 2] == 1 + (x.sizes[d + 2] + 2 * c.padding[d] - span) / c.stride[d];
  }
  if (!is_sound) return 4000;  // not one of the refusals that the plug-in works around
  const char* counter = c.math == kDnnTensorCores ? "tensor convolutions"
                        : c.math == kDnnPlainMath ? "plain convolutions"
                                                  : "tf32 convolutions";
  return queue(static_cast<Library*>(library)->stream, counter, [=] {
    std::fill_n(static_cast<char*>(workspace), kWorkspaceBytes, -1);
    std::vector<double> sums(int64_t{shapes[result].sizes[0]} * shapes[result].strides[0]);
    const auto& [in, filter, out] = shapes;
    for_each_index(out.sizes, [&, &in = in, &filter = filter,
                               &out = out](const std::array<int, 5>& o) {
      std::array<int, 5> taps = filter.sizes;
      taps[0] = 1;
      for_each_index(taps, [&](std::array<int, 5> t) {
        t[0] = o[1];
        std::array<int, 5> i = {o[0], o[1] / (filter.sizes[0] / c.groups) * filter.sizes[1] + t[1]};
        for (int d = 0; d < 3; ++d) {
          i[d + 2] = o[d + 2] * c.stride[d] + t[d + 2] * c.dilation[d] - c.padding[d];
          if (i[d + 2] < 0 || i[d + 2] >= in.sizes[d + 2]) return;
        }
        const std::array places = {in.at(i), filter.at(t), out.at(o)};
        double product = 1;
        for (size_t k = 0; k < 3; ++k) {
          if (k != result) product *= Array{data[k], shapes[k].type}.get(places[k]);
        }
        sums[places[result]] += product;
      });
    });
    for (size_t i = 0; i < sums.size(); ++i)
      Array{data[result], shapes[result].type}.set(i, sums[i]);
  });
}

int rate(Handle settings, int* count, AlgorithmRating* ratings) {
  const int math = static_cast<Convolution*>(settings)->math;
  ratings[0] = {0, 0, 0, 0, 0, math, {}};
  ratings[1] = {2, kDnnNotSupported, 0, 0, kDnnDeterministic, math, {}};
  // It would round float32 operands to half precision.
  ratings[2] = {4,
                math == kDnnTensorCores ? kDnnNotSupported : 0,
                0,
                0,
                kDnnDeterministic,
                kDnnConvertingMath,
                {}};
  ratings[3] = {kFickleAlgorithm, 0, 0, 0, kDnnDeterministic, math, {}};
  ratings[4] = {kDeterministicAlgorithm, 0, 0, 0, kDnnDeterministic, math, {}};
  return *count = 5, 0;
}

}  // namespace

extern "C" {

const char* cublasGetStatusString(int) { return "mock error"; }
int cublasCreate_v2(Handle* library) { return *library = new Library, 0; }
int cublasSetStream_v2(Handle library, Handle stream) {
  return static_cast<Library*>(library)->stream = stream, 0;
}
int cublasSetMathMode(Handle, int) { return 0; }
int cublasSetWorkspace_v2(Handle, void* workspace, size_t) {
  return reinterpret_cast<uintptr_t>(workspace) % 256 == 0 ? 0 : 7;
}

int cublasGemmStridedBatchedEx(Handle library, int op_a, int op_b, int m, int n, int k,
                               const void* alpha, const void* a, int a_type, int lda,
                               long long a_stride, const void* b, int b_type, int ldb,
                               long long b_stride, const void* beta, void* c, int c_type, int ldc,
                               long long c_stride, int batch, int compute, int) {
  const bool is_wide = compute == kBlasCompute64;
  if (lda < (op_a == kBlasAsStored ? m : k) || ldb < (op_b == kBlasAsStored ? k : n) || ldc < m ||
      a_type != b_type || (c_type != a_type && c_type != kBlasFloat32) ||
      is_wide != (a_type == kBlasFloat64)) {
    return 7;
  }
  const char* counter = a_type == kBlasFloat16 || a_type == kBlasBFloat16 ? "half products"
                        : compute == kBlasComputeTf32                     ? "tf32 products"
                                                                          : "products";
  return queue(static_cast<Library*>(library)->stream, counter,
               [=, scale = factor(alpha, is_wide), kept = factor(beta, is_wide)] {
                 const Array result{c, c_type};
                 for_each_index({1, 1, batch, n, m}, [&](const std::array<int, 5>& index) {
                   const auto [unused, unused_too, which, column, row] = index;
                   double sum = 0;
                   for (int64_t i = 0; i < k; ++i) {
                     sum += Array{a, a_type}.get(
                                which * a_stride +
                                (op_a == kBlasAsStored ? row + i * lda : i + int64_t{row} * lda)) *
                            Array{b, b_type}.get(which * b_stride + (op_b == kBlasAsStored
                                                                         ? i + int64_t{column} * ldb
                                                                         : column + i * ldb));
                   }
                   const int64_t at = which * c_stride + row + int64_t{column} * ldc;
                   result.set(at, scale * sum + (kept == 0 ? 0 : kept * result.get(at)));
                 });
               });
}

size_t cudnnGetVersion() { return 90000; }
size_t cudnnGetCudartVersion() { return 13000; }
const char* cudnnGetErrorString(int) { return "mock error"; }
int cudnnCreate(Handle* library) {
  return std::getenv("MOCK_CUDNN_FAILS") != nullptr ? kDnnNotSupported : cublasCreate_v2(library);
}
int cudnnSetStream(Handle library, Handle stream) { return cublasSetStream_v2(library, stream); }
int cudnnCreateTensorDescriptor(Handle* made) { return *made = new Descriptor, 0; }
int cudnnCreateFilterDescriptor(Handle* made) { return *made = new Descriptor, 0; }
int cudnnCreateConvolutionDescriptor(Handle* made) { return *made = new Convolution, 0; }
int cudnnDestroyTensorDescriptor(Handle made) { return delete static_cast<Descriptor*>(made), 0; }
int cudnnDestroyFilterDescriptor(Handle made) { return delete static_cast<Descriptor*>(made), 0; }
int cudnnDestroyConvolutionDescriptor(Handle made) {
  return delete static_cast<Convolution*>(made), 0;
}

int cudnnSetTensorNdDescriptor(Handle tensor, int type, int rank, const int* sizes,
                               const int* strides) {
  if (rank < 4 || rank > 5) return 4000;
  return static_cast<Descriptor*>(tensor)->assign(type, rank, sizes, strides), 0;
}
int cudnnSetFilterNdDescriptor(Handle filter, int type, int format, int rank, const int* sizes) {
  if (format != kDnnChannelsLast) return 4000;
  std::array<int, 5> strides = {0, 1};
  int step = sizes[1];
  for (int d = rank - 1; d > 1; step *= sizes[d--]) strides[d] = step;
  strides[0] = step;
  return cudnnSetTensorNdDescriptor(filter, type, rank, sizes, strides.data());
}
int cudnnSetConvolutionNdDescriptor(Handle handle, int rank, const int* padding, const int* stride,
                                    const int* dilation, int mode, int) {
  auto& convolution = *static_cast<Convolution*>(handle);
  std::copy_n(padding, rank, convolution.padding.end() - rank);
  std::copy_n(stride, rank, convolution.stride.end() - rank);
  std::copy_n(dilation, rank, convolution.dilation.end() - rank);
  return mode == kDnnCrossCorrelation ? 0 : 4000;
}
int cudnnSetConvolutionGroupCount(Handle handle, int groups) {
  return static_cast<Convolution*>(handle)->groups = groups, 0;
}
int cudnnSetConvolutionMathType(Handle handle, int math) {
  return static_cast<Convolution*>(handle)->math = math, 0;
}

#define PASS(Pass, result, first, second, third)                                                   \
  int cudnnGetConvolution##Pass##Algorithm_v7(Handle, Handle, Handle, Handle settings, Handle,     \
                                              int, int* count, AlgorithmRating* ratings) {         \
    return rate(settings, count, ratings);                                                         \
  }                                                                                                \
  int cudnnGetConvolution##Pass##WorkspaceSize(Handle, Handle, Handle, Handle, Handle, int,        \
                                               size_t* bytes) {                                    \
    return *bytes = kWorkspaceBytes, 0;                                                            \
  }                                                                                                \
  int cudnnConvolution##Pass(Handle library, const void*, Handle first##_shape, const void* first, \
                             Handle second##_shape, const void* second, Handle settings,           \
                             int algorithm, void* workspace, size_t bytes, const void*,            \
                             Handle third##_shape, void* third) {                                  \
    return convolve(library, result, {x_shape, w_shape, y_shape}, {x, w, y}, settings, algorithm,  \
                    workspace, bytes);                                                             \
  }
PASS(Forward, 2, x, w, y)
PASS(BackwardData, 0, w, y, x)
PASS(BackwardFilter, 1, x, y, w)

}  // extern "C"
