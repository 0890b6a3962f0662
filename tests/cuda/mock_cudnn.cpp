// cuDNN's graph API for one convolution, as plain loops. It refuses what the manual rules out.

#include <algorithm>
#include <limits>

#include "mock.h"

using namespace mock;

namespace {

/// Not one of the refusals that the plug-in works around.
constexpr int kMisuse = 4000;

/// In the order of their ranks.
enum Engine : uint8_t { kUnordered, kNarrowing, kUnplannable, kFickle, kHungry, kFrugal, kEngines };
constexpr int64_t kWorkspaceBytes = 4096;
constexpr int64_t kHungryBytes = int64_t{64} << 20;

struct Descriptor : Described {
  const Descriptor& part(int attribute) const { return *get<Descriptor*>(attribute); }
  int64_t count(int attribute) const { return std::ssize(attributes.at(attribute)) / 8; }

  int kind = 0;
  bool is_final = false;
  /// Of an engine, a configuration or a plan.
  int64_t engine = 0;
  const Descriptor* operation = nullptr;
};

/// With three spatial dimensions.
struct Shape {
  explicit Shape(const Descriptor& tensor)
      : type(tensor.get<int>(kDnnDataType)), id(tensor.get<int64_t>(kDnnId)) {
    const int64_t rank = tensor.count(kDnnSizes);
    for (int64_t d = 0; d < rank; ++d) {
      sizes[d < 2 ? d : d + 5 - rank] = static_cast<int>(tensor.get<int64_t>(kDnnSizes, d));
      strides[d < 2 ? d : d + 5 - rank] = tensor.get<int64_t>(kDnnStrides, d);
    }
    if (type == kDnnBFloat16) type = kBlasBFloat16;
  }
  int64_t at(const std::array<int, 5>& index) const {
    int64_t offset = 0;
    for (size_t d = 0; d < index.size(); ++d) offset += index[d] * strides[d];
    return offset;
  }
  int64_t elements() const { return sizes[0] * strides[0]; }

  int type;
  int64_t id;
  std::array<int, 5> sizes = {1, 1, 1, 1, 1};
  std::array<int64_t, 5> strides{};
};

struct Convolution {
  explicit Convolution(const Descriptor& operation)
      : result(operation.kind == kDnnForward        ? 2
               : operation.kind == kDnnBackwardData ? 0
                                                    : 1),
        first(std::array{kDnnDataAlpha, kDnnFilterAlpha, kDnnForwardAlpha}[result]),
        shapes{Shape(part(operation, kDnnForwardInput)), Shape(part(operation, kDnnForwardWeight)),
               Shape(part(operation, kDnnForwardOutput))} {
    const Descriptor& settings = part(operation, kDnnForwardConvolution);
    const auto rank = settings.get<int64_t>(kDnnSpatialRank);
    for (int64_t d = 0; d < rank; ++d) {
      padding[d + 3 - rank] = static_cast<int>(settings.get<int64_t>(kDnnPaddingBefore, d));
      after[d + 3 - rank] = static_cast<int>(settings.get<int64_t>(kDnnPaddingAfter, d));
      stride[d + 3 - rank] = static_cast<int>(settings.get<int64_t>(kDnnFilterStrides, d));
      dilation[d + 3 - rank] = static_cast<int>(settings.get<int64_t>(kDnnDilations, d));
    }
  }
  /// The passes number their attributes alike.
  const Descriptor& part(const Descriptor& operation, int of_forward) const {
    return operation.part(first + of_forward - kDnnForwardAlpha);
  }

  int check() const {
    const auto& [x, w, y] = shapes;
    bool is_sound =
        x.sizes[0] == y.sizes[0] && x.sizes[1] % w.sizes[1] == 0 && y.sizes[1] == w.sizes[0];
    for (int d = 0; d < 3; ++d) {
      const int span = (w.sizes[d + 2] - 1) * dilation[d] + 1;
      is_sound = is_sound && padding[d] >= 0 &&
                 y.sizes[d + 2] == 1 + (x.sizes[d + 2] + padding[d] + after[d] - span) / stride[d];
    }
    if (!is_sound) return kMisuse;
    const bool is_last = x.strides[4] != 1 || y.strides[4] != 1;
    const bool is_huge = std::max(x.elements(), y.elements()) > std::numeric_limits<int>::max();
    return is_huge || padding != after || (is_last && x.type == kBlasFloat64) ? kDnnNotSupported
                                                                              : 0;
  }

  void run(const std::array<void*, 3>& data) const {
    std::vector<double> sums(shapes[result].elements());
    const Shape& x = shapes[0];
    const Shape& w = shapes[1];
    const int filters = w.sizes[0] / (x.sizes[1] / w.sizes[1]);
    std::array<int, 5> taps = w.sizes;
    taps[0] = 1;
    for_each_index(shapes[2].sizes, [&](const std::array<int, 5>& o) {
      for_each_index(taps, [&](std::array<int, 5> t) {
        t[0] = o[1];
        std::array<int, 5> i = {o[0], o[1] / filters * w.sizes[1] + t[1]};
        for (int d = 0; d < 3; ++d) {
          i[d + 2] = o[d + 2] * stride[d] + t[d + 2] * dilation[d] - padding[d];
          if (i[d + 2] < 0 || i[d + 2] >= x.sizes[d + 2]) return;
        }
        const std::array places = {x.at(i), w.at(t), shapes[2].at(o)};
        double product = 1;
        for (size_t k = 0; k < 3; ++k) {
          if (k != result) product *= Array{data[k], shapes[k].type}.get(places[k]);
        }
        sums[places[result]] += product;
      });
    });
    const Array written{data[result], shapes[result].type};
    for (int64_t i = 0; i < std::ssize(sums); ++i) written.set(i, sums[i]);
  }

  /// Which of x, w and y is computed.
  size_t result;
  int first;
  std::array<Shape, 3> shapes;
  std::array<int, 3> padding{};
  std::array<int, 3> after{};
  std::array<int, 3> stride = {1, 1, 1};
  std::array<int, 3> dilation = {1, 1, 1};
};

Descriptor& described(Handle handle) { return *static_cast<Descriptor*>(handle); }

}  // namespace

extern "C" {

size_t cudnnGetVersion() { return 90000; }
size_t cudnnGetCudartVersion() { return 13000; }
const char* cudnnGetErrorString(int) { return "mock error"; }
// A handle is its stream.
int cudnnCreate(Handle* library) { return *library = new Handle, planned_failure(__func__); }
int cudnnSetStream(Handle library, Handle stream) {
  return *static_cast<Handle*>(library) = stream, 0;
}

int cudnnBackendCreateDescriptor(int kind, Handle* made) {
  return *made = new Descriptor{{}, kind}, 0;
}
int cudnnBackendDestroyDescriptor(Handle made) { return delete &described(made), 0; }

int cudnnBackendSetAttribute(Handle handle, int attribute, int type, int64_t count,
                             const void* values) {
  const bool is_narrow = type == kDnnOfDataTypes || type == kDnnOfFloats || type == kDnnOfModes ||
                         type == kDnnOfHeuristics;
  described(handle).set(attribute, values, count * (is_narrow ? 4 : 8));
  return described(handle).is_final ? kMisuse : 0;
}

int cudnnBackendFinalize(Handle handle) {
  Descriptor& own = described(handle);
  own.is_final = true;
  if (own.kind == kDnnTensor)
    return own.count(kDnnSizes) == 4 || own.count(kDnnSizes) == 5 ? 0 : kMisuse;
  if (own.kind == kDnnConvolution)
    return own.get<int>(kDnnMode) == kDnnCrossCorrelation ? 0 : kMisuse;
  if (own.kind == kDnnGraph) return Convolution(own.part(kDnnGraphOperations)).check();
  if (own.kind != kDnnPlan) return 0;
  own.engine = own.part(kDnnPlanConfiguration).engine;
  own.operation = own.part(kDnnPlanConfiguration).operation;
  return own.engine == kUnplannable ? kDnnNotSupported : 0;
}

int cudnnBackendGetAttribute(Handle handle, int attribute, int, int64_t room, int64_t* count,
                             void* values) {
  const Descriptor& own = described(handle);
  *count = 1;
  if (attribute == kDnnRankingResults) {
    // The frugal engine is the fallback.
    const bool is_fallback = own.get<int>(kDnnRankingMode) == kDnnFallbacks;
    *count = is_fallback ? 1 : kFrugal;
    for (int64_t i = 0; i < std::min(room, *count); ++i) {
      Descriptor& configuration = *static_cast<Descriptor**>(values)[i];
      configuration.engine = is_fallback ? int64_t{kFrugal} : i;
      configuration.operation = &own.part(kDnnRankingGraph).part(kDnnGraphOperations);
    }
  } else if (attribute == kDnnConfigurationEngine) {
    (*static_cast<Descriptor**>(values))->engine = own.engine;
  } else if (attribute == kDnnEngineNotes) {
    *count = own.engine == kFrugal ? 0 : 1;
    *static_cast<int*>(values) = own.engine == kUnordered   ? kDnnIsNondeterministic
                                 : own.engine == kNarrowing ? kDnnNarrowsSums
                                                            : kDnnUsesTensorCores;
  } else {
    const int64_t bytes = own.engine == kHungry ? kHungryBytes : kWorkspaceBytes;
    *static_cast<int64_t*>(values) = attribute == kDnnPlanWorkspace ? bytes : own.engine;
  }
  return 0;
}

int cudnnBackendExecute(Handle library, Handle plan, Handle packed) {
  if (const int status = planned_failure(__func__)) return status;
  const int64_t engine = described(plan).engine;
  if (engine < kHungry) return engine == kFickle ? kDnnNotSupported : kMisuse;
  const Convolution convolution(*described(plan).operation);
  const Descriptor& pack = described(packed);
  std::array<void*, 3> data{};
  for (size_t k = 0; k < 3; ++k) {
    for (size_t i = 0; i < 3; ++i) {
      if (pack.get<int64_t>(kDnnPackIds, i) != convolution.shapes[k].id) continue;
      data[k] = pack.get<void*>(kDnnPackPointers, i);
    }
    if (reinterpret_cast<uintptr_t>(data[k]) % 16 != 0) return kMisuse;
  }
  char* workspace = pack.get<char*>(kDnnPackWorkspace);
  const char* counter = engine == kHungry ? "tensor convolutions" : "plain convolutions";
  return queue(*static_cast<Handle*>(library), counter, [=] {
    std::fill_n(workspace, kWorkspaceBytes, -1);
    convolution.run(data);
  });
}

}  // extern "C"
