#include "backends/cuda/compiler.h"

#define XXH_INLINE_ALL
#include <unistd.h>
#include <xxhash.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <memory>
#include <random>
#include <sstream>
#include <vector>

#include "backends/cuda/libraries.h"
#include "backends/gpu/target.h"
#include "core/check.h"

namespace plait::cuda {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kDialect = R"(
typedef unsigned char uchar;
typedef unsigned short ushort;
typedef unsigned int uint;
typedef unsigned long ulong;
#define KERNEL extern "C" __global__ __launch_bounds__(LANES)
#define KERNEL_OF(threads, resident) extern "C" __global__ __launch_bounds__(threads, resident)
#define FUNCTION static __device__ __forceinline__
#define GLOBAL
#define LOCAL
#define LOCAL_ARRAY __shared__
#define BARRIER __syncthreads()
#define SWAP_IN_WARP(value, distance) __shfl_xor_sync(0xffffffff, value, distance)
#define GROUP blockIdx.x
#define LANE ((int)threadIdx.x)
typedef char* Bytes;
#define MEMORY(x) Bytes x
#define OPEN(x)
#define as_int __float_as_int
#define as_float __int_as_float
#define as_long __double_as_longlong
#define as_double __longlong_as_double
#define mul_hi __umul64hi
#define INFINITY as_float(0x7f800000)
#define NAN as_float(0x7fc00000)
#define HAS_DOUBLE 1
#ifdef __CUDA_ARCH__
FUNCTION float from_float16(ushort bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}
FUNCTION ushort to_float16(float value) {
  ushort bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
}
#endif
#if __CUDA_ARCH__ >= 800
#define pack_bfloat16 pack_bfloat16
FUNCTION uint pack_bfloat16(float low, float high) {
  uint word;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(high), "f"(low));
  return word;
}
FUNCTION float fast_exp(float x) {
  float value;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(value) : "f"(x * 1.44269504f));
  return value;
}
#define MMA(shape, type) \
  asm("mma.sync.aligned." shape ".row.col.f32." type "." type ".f32 " \
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3]) \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1))
FUNCTION void multiply_halves(float* sums, const uint* a, uint b0, uint b1, bool is_bfloat16) {
  if (is_bfloat16) MMA("m16n8k16", "bf16");
  else MMA("m16n8k16", "f16");
}
FUNCTION void multiply_tf32(float* sums, const uint* a, uint b0, uint b1) { MMA("m16n8k8", "tf32"); }
#define LDMATRIX(how) \
  asm volatile("ldmatrix.sync.aligned.m8n8.x4" how ".shared.b16 {%0, %1, %2, %3}, [%4];" \
      : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3]) \
      : "r"((uint)__cvta_generic_to_shared(row)))
FUNCTION void load_matrices(uint* words, const ushort* row, bool transposed) {
  if (transposed) LDMATRIX(".trans");
  else LDMATRIX("");
}
FUNCTION void start_copy(void* to, const void* from, bool is_there) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"
      :: "r"((uint)__cvta_generic_to_shared(to)), "l"(from), "r"(is_there ? 16 : 0));
}
FUNCTION void finish_copies() { asm volatile("cp.async.wait_all;" ::: "memory"); }
#endif
)";

/// The newest that NVRTC knows and the GPU can run. Unless it is the GPU's own, the kernel is given
/// as PTX, which the driver translates.
int target_for(int architecture) {
  int count = 0;
  PLAIT_CALL(nvrtc(), nvrtcGetNumSupportedArchs, &count);
  std::vector<int> ascending(count);
  PLAIT_CALL(nvrtc(), nvrtcGetSupportedArchs, ascending.data());
  const auto newer = std::ranges::upper_bound(ascending, architecture);
  PLAIT_CHECK(newer != ascending.begin(),
              "cuda: expected a GPU of sm_{} or later for this NVRTC, but got sm_{}",
              ascending.front(), architecture);
  return *(newer - 1);
}

bool needs_ptx(int architecture) { return target_for(architecture) != architecture; }

/// Contraction would round a fused loop differently from the ops that it stands for.
std::array<std::string, 3> options_for(int architecture) {
  return {needs_ptx(architecture)
              ? fmt::format("--gpu-architecture=compute_{}", target_for(architecture))
              : fmt::format("--gpu-architecture=sm_{}", architecture),
          "--fmad=false", "-w"};
}

std::string compile(const std::string& source, int architecture) {
  const NvrtcApi& api = nvrtc();
  Handle program = nullptr;
  PLAIT_CALL(api, nvrtcCreateProgram, &program, (std::string(kDialect) + source).c_str(),
             "plait.cu", 0, nullptr, nullptr);
  const std::unique_ptr<Handle, int (*)(Handle*)> owner(&program, api.nvrtcDestroyProgram);
  const auto options = options_for(architecture);
  const std::array words = {options[0].c_str(), options[1].c_str(), options[2].c_str()};
  size_t size = 0;
  if (const int status = api.nvrtcCompileProgram(program, words.size(), words.data());
      status != 0) {
    PLAIT_CALL(api, nvrtcGetProgramLogSize, program, &size);
    std::string log(size, '\0');
    PLAIT_CALL(api, nvrtcGetProgramLog, program, log.data());
    fail("cuda: cannot compile a kernel for sm_{}: {}\n{}", architecture,
         api.nvrtcGetErrorString(status), log.c_str());
  }
  const bool is_ptx = needs_ptx(architecture);
  api.check((is_ptx ? api.nvrtcGetPTXSize : api.nvrtcGetCUBINSize)(program, &size), "NVRTC");
  std::string code(size, '\0');
  api.check((is_ptx ? api.nvrtcGetPTX : api.nvrtcGetCUBIN)(program, code.data()), "NVRTC");
  return code;
}

constexpr size_t kDigestLetters = 32;

std::string digest_of(std::string_view bytes) {
  const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
  return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
}

/// Empty for none.
fs::path cache_folder() {
  if (const char* own = std::getenv("PLAIT_CACHE_DIR")) return own;
  const char* caches = std::getenv("XDG_CACHE_HOME");
  if (caches != nullptr && *caches != '\0') return fs::path(caches) / "plait";
  const char* home = std::getenv("HOME");
  return home != nullptr ? fs::path(home) / ".cache/plait" : fs::path();
}

/// Other processes see the whole file or none. A cache that cannot be written only costs time.
void store(const fs::path& path, const std::string& content) {
  std::error_code problem;
  fs::create_directories(path.parent_path(), problem);
  const fs::path draft = fmt::format("{}.{}.{}", path.string(), getpid(), std::random_device()());
  if (std::ofstream(draft, std::ios::binary) << content << std::flush) {
    fs::rename(draft, path, problem);
  }
  fs::remove(draft, problem);
}

}  // namespace

// A file is named after all that it depends on, and starts with the digest of the rest, since the
// driver cannot be trusted with damaged code.
std::string cached_cubin(const std::string& source, int architecture) {
  const fs::path folder = cache_folder();
  if (folder.empty()) return compile(source, architecture);
  int major = 0;
  int minor = 0;
  PLAIT_CALL(nvrtc(), nvrtcVersion, &major, &minor);
  std::string inputs = fmt::format("{}.{}{}{}", major, minor, kDialect, source);
  for (const std::string& option : options_for(architecture)) inputs += option;
  const fs::path path = folder / (digest_of(inputs) + ".cubin");

  std::ostringstream read;
  read << std::ifstream(path, std::ios::binary).rdbuf();
  const std::string kept = read.str();
  if (kept.size() > kDigestLetters && kept.starts_with(digest_of(kept.substr(kDigestLetters)))) {
    return kept.substr(kDigestLetters);
  }
  std::string cubin = compile(source, architecture);
  store(path, digest_of(cubin) + cubin);
  return cubin;
}

}  // namespace plait::cuda

/// Compiles kernels from PLAIT_KERNEL_LOG as a GPU would have them, which needs no driver.
/// `compute` is a DType. Returns null, or the error until this thread's next call.
extern "C" const char* plait_cuda_compile(const char* kernels, int compute, int architecture) {
  thread_local std::string error;
  try {
    const auto dtype = static_cast<plait::DType>(compute);
    plait::cuda::compile(plait::gpu::prelude(dtype, plait::cuda::kLanes) + kernels, architecture);
    return nullptr;
  } catch (const std::exception& thrown) {
    error = thrown.what();
    return error.c_str();
  }
}
