#pragma once

// What CUDA and OpenCL have in common. A driver derives from Target and Queue, and supplies memory,
// a compiler, launches and its vendor's libraries. All kernels are here, in a C that both accept.

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>

#include "core/function_ref.h"
#include "ops/attributes/convolution.h"
#include "plait/plugin.h"

namespace plait::gpu {

using plugin::Address;

/// What each source calls its one kernel.
inline constexpr const char* kEntryPoint = "entry";

/// The helpers that kernels use, for values of `compute` and groups of `lanes` threads. It follows
/// a dialect, which defines:
///
///     KERNEL, FUNCTION, GLOBAL, LOCAL    qualifiers
///     KERNEL_OF(threads, resident)       for groups of another size, of which a processor should
///     hold some LOCAL_ARRAY, BARRIER               for the memory that a group shares GROUP, LANE
///     the numbers of the group, and of the thread within it MEMORY(x), OPEN(x)                 a
///     parameter, and the statement that makes it `Bytes x` uchar, ushort, uint, ulong, INFINITY,
///     NAN, mul_hi, as_int, as_float, as_long, as_double uint2, uint4, from_float16(ushort),
///     to_float16(float), HAS_DOUBLE
///
/// These are optional:
///
///     SWAP_IN_WARP(value, distance)      the value of lane `LANE ^ distance`, within 32
///     pack_bfloat16(low, high)           two floats, rounded into one uint
///
/// With `has_tensor_cores` it also has what tiled_attention_source.cpp names.
std::string prelude(DType compute, int lanes);

/// A compiled kernel.
class Binary {
 public:
  virtual ~Binary() = default;
};

/// Points to the value of one of a kernel's parameters.
struct Parameter {
  const void* value;
  size_t bytes;
  /// Then the value is an Address.
  bool is_memory;
};

class Target : public plugin::Accelerator {
 public:
  /// The threads of a group, a power of two. With one, each takes a long run of elements, as suits
  /// a CPU.
  virtual int lanes() const = 0;
  virtual int processors() const = 0;
  virtual bool has_doubles() const { return true; }
  virtual bool has_tensor_cores() const { return false; }
  /// Whether a kernel can follow an Address, so that a struct among its parameters may hold some.
  virtual bool has_plain_addresses() const { return false; }

  bool has_kernel(std::string_view name, DType dtype) final;
  /// Throws if its kernels cannot use the dtype.
  void check_dtype(DType dtype) const;

  /// `print` is called for a new `key`, and gives the source after the prelude. Profilers show the
  /// kernel as "plait_" and its `name`.
  Binary& binary(const std::string& key, std::string_view name, DType compute,
                 FunctionRef<std::string()> print);

 private:
  /// `source` follows the dialect, and has one kernel, which is called `name`.
  virtual std::unique_ptr<Binary> compile(const std::string& source, const std::string& name) = 0;

  std::unordered_map<std::string, std::unique_ptr<Binary>> binaries_;
};

/// Runs `work`, which has a driver allocate memory of its own. If there is none, it runs once more
/// after plait has emptied its cache.
void with_room(plugin::Services& services, FunctionRef<void()> work);

/// If PLAIT_KERNEL_LOG names a folder, writes what `print` gives to a file there, once for each
/// key.
void log_kernel(const std::string& key, DType compute, FunctionRef<std::string()> print);

/// `c = scale * a b`, or that added to `c`, for each of a batch. All sizes fit an int.
struct Gemm {
  /// Row-major, and stored as its transpose if `transposed`.
  struct Matrix {
    Address address;
    bool transposed;
    int64_t leading;
    int64_t batch_stride;
  };

  DType dtype;
  /// `dtype`, or float32 for a half type.
  DType result_dtype;
  int64_t batch;
  int64_t m;
  int64_t n;
  int64_t k;
  Matrix a;
  Matrix b;
  /// Never transposed.
  Matrix c;
  double scale;
  bool accumulates;
  bool allows_tf32;
  /// Unless 0: `n` values of `result_dtype` in a row, to be added to each row of `c`.
  Address bias = 0;
};

/// One pass of a convolution whose padding is the same on both sides. The three arrays are dense,
/// aligned to 16 bytes and not empty, and each has fewer than 2^31 elements.
struct Convolution {
  /// Which of the arrays is computed from the other two.
  enum class Result : uint8_t { Output, Input, Weight };

  Result result;
  const ConvolutionGeometry& geometry;
  DType dtype;
  int64_t samples;
  int64_t input_channels;
  int64_t output_channels;
  Address input;
  Address weight;
  Address output;
  bool is_channels_last;
  bool allows_tf32;
};

/// Complex lines that lie one after another.
struct ComplexLines {
  /// Of the parts: float32 or float64.
  DType dtype;
  /// At least 2.
  int64_t length;
  int64_t count;

  bool operator==(const ComplexLines&) const = default;
};

class Queue : public plugin::Stream {
 public:
  explicit Queue(Target& target) : target_(target) {}

  Target& target() const { return target_; }

  void run(const plugin::Loop& loop, plugin::Services& services) final;
  void run_all(std::span<const plugin::Loop> loops, plugin::Services& services) final;
  void run_kernel(const plugin::Kernel& kernel, plugin::Services& services) final;

  virtual void launch(Binary& binary, std::span<const Parameter> parameters, int64_t groups,
                      int threads) = 0;

  /// Whether launches are being captured, and so will run many times.
  virtual bool is_capturing() const { return false; }

  /// Whether `multiply` takes half types. It always takes float32 and float64.
  virtual bool multiplies_halves() const { return false; }
  /// Whether it takes a bias.
  virtual bool adds_bias() const { return false; }
  /// These return false, having done nothing, where the library cannot do the job.
  virtual bool multiply(const Gemm& gemm, plugin::Services& services) = 0;
  virtual bool has_convolutions(plugin::Services& /*services*/) { return false; }
  virtual bool convolve(const Convolution& /*pass*/, plugin::Services& /*services*/) {
    return false;
  }

  /// Replaces each line by its Fourier transform, with a negative exponent and no scale. `scratch`
  /// is the start of a piece of scratch memory.
  virtual void transform(const ComplexLines& lines, Address scratch,
                         plugin::Services& services) = 0;

 private:
  Target& target_;
};

}  // namespace plait::gpu
