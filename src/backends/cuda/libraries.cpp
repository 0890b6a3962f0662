#include "backends/cuda/libraries.h"

#include <dlfcn.h>

#include <cstdlib>
#include <filesystem>
#include <sstream>
#include <string>
#include <utility>
#include <vector>

#include "core/check.h"
#include "core/host.h"

namespace plait::cuda {
namespace {

namespace fs = std::filesystem;

/// Those that are not there, or cannot be read, are empty.
fs::directory_iterator entries_of(const fs::path& folder) {
  std::error_code ignored;
  return fs::directory_iterator(folder, ignored);
}

/// In the order in which they are tried. The empty one stands for the system's own search.
std::vector<fs::path> library_folders() {
  std::vector<fs::path> folders;
  if (const char* chosen = std::getenv("PLAIT_CUDA_PATH")) {
    std::istringstream list(chosen);
    for (std::string folder; std::getline(list, folder, ':');) folders.emplace_back(folder);
    return folders;
  }
  for (const fs::path packages : host().package_folders) {
    for (const auto& package : entries_of(packages / "nvidia"))
      folders.push_back(package.path() / "lib");
  }
  folders.emplace_back();
  if (const char* home = std::getenv("CUDA_HOME")) folders.push_back(fs::path(home) / "lib64");
  folders.emplace_back("/usr/local/cuda/lib64");
  return folders;
}

/// Why the last library that was found could not be loaded.
thread_local std::string load_failure;

/// Null if there is none, and then `load_failure` may say more. It is never unloaded.
void* open_library(const std::string& file) {
  for (const fs::path& folder : library_folders()) {
    const std::string path = folder / file;
    void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
    if (library == nullptr) {
      const std::string reason = dlerror();
      std::error_code ignored;
      // The system's own search names the file that it found, or the one that this needs.
      if (folder.empty() ? !reason.starts_with(file) : fs::exists(path, ignored)) {
        load_failure = fmt::format("cannot load {}: {}", path, reason);
      }
      continue;
    }
    // NVRTC asks for this by name, and does not look beside itself.
    for (const auto& other : file.starts_with("libnvrtc") ? entries_of(folder) : entries_of("")) {
      if (other.path().filename().string().starts_with("libnvrtc-builtins.so.")) {
        dlopen(other.path().c_str(), RTLD_NOW | RTLD_LOCAL);
      }
    }
    load_failure.clear();
    return library;
  }
  return nullptr;
}

void throw_load_failure() {
  PLAIT_CHECK(load_failure.empty(), "cuda: {}", std::exchange(load_failure, {}));
}

void* driver_library() {
  static void* const kLibrary = [] {
    void* library = open_library("libcuda.so.1");
    if (library == nullptr) throw_load_failure();
    return library != nullptr ? library : dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  }();
  return kLibrary;
}

/// The newest major version that the driver and the GPUs can run. Without a driver, NVRTC can still
/// compile.
int newest_toolkit() {
  int count = 0;
  if (driver_library() == nullptr || driver().cuDeviceGetCount(&count) != 0) return 13;
  for (int index = 0; index < count; ++index) {
    // CUDA 13 has dropped those before Turing.
    if (architecture_of(index) < 75) return 12;
  }
  return driver_version() >= 13000 ? 13 : 12;
}

/// `lag` is how far the library's own major version is behind the toolkit's.
void* open_toolkit_library(std::string_view name, std::string_view package, int lag = 0) {
  const int newest = newest_toolkit();
  for (int major = newest; major >= 12; --major) {
    void* library = open_library(fmt::format("lib{}.so.{}", name, major - lag));
    if (library != nullptr) return library;
  }
  throw_load_failure();
  fail(
      "cuda: cannot find lib{}.so.{}. Install NVIDIA's toolkit or `pip install {}{}`, or name its "
      "folder in PLAIT_CUDA_PATH",
      name, newest - lag, package, newest == 12 ? "-cu12" : "");
}

template <typename Function>
void bind(void* library, const char* name, Function& function) {
  function = reinterpret_cast<Function>(dlsym(library, name));
  PLAIT_CHECK(function != nullptr, "cuda: expected libraries of CUDA 12 or later, but one lacks {}",
              name);
}

#define PLAIT_BIND(Result, name, ...) bind(library, #name, api.name);

}  // namespace

const DriverApi& driver() {
  static const DriverApi kApi = [] {
    void* library = driver_library();
    PLAIT_CHECK(library != nullptr, "found no NVIDIA driver (libcuda.so.1)");
    DriverApi api;
    PLAIT_DRIVER_FUNCTIONS(PLAIT_BIND)
    return api;
  }();
  return kApi;
}

int driver_version() {
  int version = 0;
  PLAIT_CALL(driver(), cuDriverGetVersion, &version);
  return version;
}

int attribute_of(int index, int attribute) {
  int device = 0;
  int value = 0;
  PLAIT_CALL(driver(), cuDeviceGet, &device, index);
  PLAIT_CALL(driver(), cuDeviceGetAttribute, &value, attribute, device);
  return value;
}

int architecture_of(int index) {
  return 10 * attribute_of(index, kCapabilityMajor) + attribute_of(index, kCapabilityMinor);
}

const NvrtcApi& nvrtc() {
  static const NvrtcApi kApi = [] {
    void* library = open_toolkit_library("nvrtc", "nvidia-cuda-nvrtc");
    NvrtcApi api;
    PLAIT_NVRTC_FUNCTIONS(PLAIT_BIND)
    return api;
  }();
  return kApi;
}

const CublasApi& cublas() {
  static const CublasApi kApi = [] {
    void* library = open_toolkit_library("cublasLt", "nvidia-cublas");
    CublasApi api;
    PLAIT_CUBLAS_FUNCTIONS(PLAIT_BIND)
    return api;
  }();
  return kApi;
}

const CufftApi& cufft() {
  static const CufftApi kApi = [] {
    void* library = open_toolkit_library("cufft", "nvidia-cufft", 1);
    CufftApi api;
    PLAIT_CUFFT_FUNCTIONS(PLAIT_BIND)
    return api;
  }();
  return kApi;
}

const CudnnApi* cudnn() {
  static const CudnnApi kApi = [] {
    CudnnApi api;
    // cuDNN asks for cuBLAS and NVRTC by name, which works once they are loaded.
    cublas();
    nvrtc();
    if (void* library = open_library("libcudnn.so.9")) {
      PLAIT_CUDNN_FUNCTIONS(PLAIT_BIND)
      // The builds for CUDA 12 and 13 have one name.
      if (std::cmp_greater(api.cudnnGetCudartVersion() / 1000, newest_toolkit())) return CudnnApi();
    }
    throw_load_failure();
    return api;
  }();
  return kApi.cudnnCreate != nullptr ? &kApi : nullptr;
}

void DriverApi::check(int status, std::string_view call) const {
  if (status == 0) return;
  const char* text = nullptr;
  cuGetErrorString(status, &text);
  const std::string message = fmt::format("cuda: {} failed: {} (error {})", call,
                                          text != nullptr ? text : "unknown", status);
  if (status == kOutOfMemory) throw OutOfMemoryError(message);
  throw Error(message);
}

void NvrtcApi::check(int status, std::string_view call) const {
  PLAIT_CHECK(status == 0, "cuda: {} failed: {}", call, nvrtcGetErrorString(status));
}

void CublasApi::check(int status, std::string_view call) const {
  PLAIT_CHECK_AS(OutOfMemoryError, status != kBlasOutOfMemory, "cuda is out of memory in {}", call);
  PLAIT_CHECK(status == 0, "cuda: {} failed: {}", call, cublasLtGetStatusString(status));
}

// NOLINTNEXTLINE(readability-convert-member-functions-to-static): PLAIT_CALL needs a member
void CufftApi::check(int status, std::string_view call) const {
  PLAIT_CHECK_AS(OutOfMemoryError, status != kFftOutOfMemory, "cuda is out of memory in {}", call);
  PLAIT_CHECK(status == 0, "cuda: {} failed with cuFFT's error {}", call, status);
}

void CudnnApi::check(int status, std::string_view call) const {
  PLAIT_CHECK_AS(OutOfMemoryError, status != kDnnOutOfMemory, "cuda is out of memory in {}", call);
  PLAIT_CHECK(status == 0, "cuda: {} failed: {}", call, cudnnGetErrorString(status));
}

}  // namespace plait::cuda
