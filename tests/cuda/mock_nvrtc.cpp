// NVRTC, imitated by the host's compiler. A "cubin" is the path of a shared library.

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <string>

#include "mock.h"

using namespace mock;

namespace {

constexpr int kInvalidOption = 5;
constexpr std::array kArchitectures = {80, 90, 110};

struct Program {
  std::string source;
  std::string library;
};

/// Threads are fibers, which take turns while they wait at a barrier.
constexpr const char* kRuntime = R"(
#include <ucontext.h>
#include <math.h>
#include <string.h>
#include <string>
#include <utility>
#include <vector>
#undef INFINITY
#undef NAN
#define __global__
#define __device__
#define __forceinline__ inline
struct alignas(8) uint2 { unsigned x, y; };
struct alignas(16) uint4 { unsigned x, y, z, w; };
#define __shared__ static
#define __launch_bounds__(...)
static struct { unsigned x; } blockIdx, blockDim, threadIdx;
#define __float_as_int(x) __builtin_bit_cast(int, (float)(x))
#define __int_as_float(x) __builtin_bit_cast(float, (int)(x))
#define __double_as_longlong(x) __builtin_bit_cast(long, (double)(x))
#define __longlong_as_double(x) __builtin_bit_cast(double, (long)(x))
#define __umul64hi(a, b) (unsigned long)((unsigned __int128)(a) * (b) >> 64)
static void* scheduler[5];
static struct { void* place[5]; ucontext_t start; char stack[1 << 16]; bool is_started, is_done; } fibers[256];
static void (*thread_body)();
__attribute__((noinline)) static void jump(void** place) { __builtin_longjmp(place, 1); }
__attribute__((noinline)) static void give_way() {
  if (!__builtin_setjmp(fibers[threadIdx.x].place)) jump(scheduler);
}
static unsigned long progress;
struct Barrier {
  void wait(unsigned threads) {
    const unsigned own = round;
    ++progress;
    if (++arrived == threads) arrived = 0, ++round;
    while (round == own) give_way();
  }
  volatile unsigned arrived, round;
};
static Barrier block_barrier, warp_barriers[8];
static void __syncthreads() { block_barrier.wait(blockDim.x); }
// What each thread of the warp has given. Two sets, so that the next exchange spoils nothing.
template <typename V> static const V* from_warp(const V& value) {
  static V values[2][256];
  Barrier& barrier = warp_barriers[threadIdx.x / 32];
  V* all = values[barrier.round % 2] + threadIdx.x / 32 * 32;
  all[threadIdx.x % 32] = value;
  barrier.wait(32);
  return all;
}
template <typename V> static V __shfl_xor_sync(unsigned, V value, int distance) {
  return from_warp(value)[threadIdx.x % 32 ^ distance];
}
static float from_float16(unsigned short bits) { return __builtin_bit_cast(_Float16, bits); }
static unsigned short to_float16(float value) { return __builtin_bit_cast(unsigned short, (_Float16)value); }

// The instructions for tensor cores, by the layouts in the manual of PTX.
#define fast_exp expf
template <typename Element> static void multiply(float* sums, const unsigned* a, unsigned b0, unsigned b1, int packed, Element element) {
  struct Fragment { unsigned a[4], b[2]; };
  const Fragment* all = from_warp(Fragment{{a[0], a[1], a[2], a[3]}, {b0, b1}});
  for (int i = 0; i < 4; ++i) {
    const int row = threadIdx.x % 32 / 4, column = threadIdx.x % 4 * 2 + i % 2;
    for (int k = 0; k < 8 * packed; ++k) {
      const int half = k / packed / 4, thread = k / packed % 4;
      sums[i] += element(all[4 * row + thread].a[2 * half + i / 2], k % packed) *
                 element(all[4 * column + thread].b[half], k % packed);
    }
  }
}
static void multiply_halves(float* sums, const unsigned* a, unsigned b0, unsigned b1, bool is_bfloat16) {
  multiply(sums, a, b0, b1, 2, [=](unsigned word, int i) {
    return is_bfloat16 ? __int_as_float(word >> 16 * i << 16) : from_float16(word >> 16 * i);
  });
}
static void multiply_tf32(float* sums, const unsigned* a, unsigned b0, unsigned b1) {
  multiply(sums, a, b0, b1, 1, [](unsigned word, int) { return __int_as_float(word & 0xffffe000); });
}
static void load_matrices(unsigned* words, const unsigned short* row, bool transposed) {
  if ((unsigned long)row % 16 != 0) __builtin_trap();
  const unsigned short* const* rows = from_warp(row);
  const int group = threadIdx.x % 32 / 4, pair = threadIdx.x % 4 * 2;
  for (int m = 0; m < 4; ++m) {
    const auto at = [&](int i) { return transposed ? rows[8 * m + pair + i][group] : rows[8 * m + group][pair + i]; };
    words[m] = at(0) | (unsigned)at(1) << 16;
  }
}
// A copy lands only once it is waited for.
static std::vector<std::pair<void*, const void*>> copies[256];
static void start_copy(void* to, const void* from, bool is_there) {
  static const char zeros[16] = {};
  if (((unsigned long)to | (unsigned long)from) % 16 != 0) __builtin_trap();
  memset(to, 0xff, 16);
  copies[threadIdx.x].push_back({to, is_there ? from : zeros});
}
static void finish_copies() {
  for (auto [to, from] : copies[threadIdx.x]) memcpy(to, from, 16);
  copies[threadIdx.x].clear();
}

static void fiber_main() {
  for (;;) { thread_body(); fibers[threadIdx.x].is_done = true; ++progress; give_way(); }
}
__attribute__((noinline)) static void resume() {
  auto& fiber = fibers[threadIdx.x];
  if (__builtin_setjmp(scheduler)) return;
  if (std::exchange(fiber.is_started, true)) jump(fiber.place);
  getcontext(&fiber.start);
  fiber.start.uc_stack = {fiber.stack, 0, sizeof(fiber.stack)};
  makecontext(&fiber.start, fiber_main, 0);
  setcontext(&fiber.start);
}
)";

constexpr const char* kLauncher = R"(
static const std::vector<std::string>* given;
template <typename... A> struct Signature {
  Signature(void (*)(A...)) {}
  static constexpr size_t sizes[] = {sizeof(A)..., 0};
  template <size_t... I> static void call(std::index_sequence<I...>) { entry(*(A*)(*given)[I].data()...); }
  static void body() { call(std::index_sequence_for<A...>()); }
};
using Entry = decltype(Signature(entry));
extern "C" const size_t* sizes_of_arguments() { return Entry::sizes; }
extern "C" void launch(const std::vector<std::string>& arguments, unsigned blocks, unsigned threads) {
  given = &arguments;
  blockDim.x = threads;
  thread_body = Entry::body;
  for (blockIdx.x = 0; blockIdx.x < blocks; ++blockIdx.x) {
    for (unsigned done = 0; done < threads;) {
      const unsigned long before = progress;
      done = 0;
      for (unsigned t = 0; t < threads; ++t) {
        threadIdx.x = blockIdx.x % 2 ? t : threads - 1 - t;
        if (!fibers[threadIdx.x].is_done) resume();
        done += fibers[threadIdx.x].is_done;
      }
      if (progress == before) __builtin_trap();  // some skipped a barrier
    }
    for (auto& fiber : fibers) fiber.is_done = false;
  }
}
)";

}  // namespace

extern "C" {

int nvrtcVersion(int* major, int* minor) { return *major = 13, *minor = 0; }
const char* nvrtcGetErrorString(int) { return "mock error"; }
int nvrtcCreateProgram(Handle* program, const char* source, const char*, int, const char* const*,
                       const char* const*) {
  return *program = new Program{source, {}}, 0;
}
int nvrtcDestroyProgram(Handle* program) { return delete static_cast<Program*>(*program), 0; }
int nvrtcCompileProgram(Handle handle, int, const char* const* options) {
  auto& program = *static_cast<Program*>(handle);
  const std::string wanted = std::strchr(options[0], '_') + 1;
  if (std::ranges::count(kArchitectures, std::stoi(wanted)) == 0) return kInvalidOption;
  const std::string source = kRuntime + program.source + kLauncher;
  note("compilations");
  program.library = std::string(MOCK_FOLDER "/") + std::to_string(std::hash<std::string>()(source));
  if (access(program.library.c_str(), F_OK) == 0) return 0;
  const std::string draft = program.library + "-" + std::to_string(getpid());
  std::ofstream(draft + ".cpp") << source;
  const std::string command =
      MOCK_COMPILER
      " -std=c++17 -O1 -w -fsanitize=alignment -fsanitize-undefined-trap-on-error "
      "-fno-strict-aliasing -ffp-contract=off -fno-gnu-unique -shared -fPIC '" +
      draft + ".cpp' -o '" + draft + "'";
  return std::system(command.c_str()) != 0 ? 6 : rename(draft.c_str(), program.library.c_str());
}
int nvrtcGetProgramLogSize(Handle, size_t* size) { return *size = 1, 0; }
int nvrtcGetProgramLog(Handle, char* log) { return *log = '\0'; }
int nvrtcGetCUBINSize(Handle program, size_t* size) {
  return *size = static_cast<Program*>(program)->library.size() + 1, 0;
}
int nvrtcGetCUBIN(Handle program, char* cubin) {
  const std::string& library = static_cast<Program*>(program)->library;
  return std::memcpy(cubin, library.c_str(), library.size() + 1), 0;
}
int nvrtcGetNumSupportedArchs(int* count) { return *count = kArchitectures.size(), 0; }
int nvrtcGetSupportedArchs(int* list) { return std::ranges::copy(kArchitectures, list), 0; }
int nvrtcGetPTXSize(Handle program, size_t* size) { return nvrtcGetCUBINSize(program, size); }
int nvrtcGetPTX(Handle program, char* code) { return note("ptx"), nvrtcGetCUBIN(program, code); }

}  // extern "C"
