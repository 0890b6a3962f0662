#pragma once

#include <string>
#include <string_view>

#include "backends/gpu/context.h"

namespace plait::gpu {

/// How a kernel's threads share its work.
enum class Shape : uint8_t {
  /// The body runs once for each `i`.
  Each,
  /// It runs once for `i + u * LANES`, for each `u` below BATCH, of which those below `last` exist.
  Batches,
  /// It runs on a team of `helpers` threads for each line `i`. `ALONG(j, n)` shares a loop among
  /// them,
  /// `COMBINE(how, value)` gives all of them their values' total, and one of them `leads`. No
  /// thread
  /// may leave early: those that are not `active` have no line, and skip each ALONG.
  Teams,
};

/// A kernel without its signature. It lives as long as the process.
struct Source {
  Shape shape;
  std::string_view body;
  /// What it needs beyond the prelude.
  std::string_view helpers{};
};

/// The bits of a value in a dtype that is computed in.
uint64_t bits_of(Scalar value, DType compute);

/// How many threads should share each of some lines. `is_contiguous` says whether a line's elements
/// lie closer together than the lines.
int team_size(int lanes, int64_t lines, int64_t length, bool is_contiguous);

/// Gathers a kernel's arguments, from whose names and kinds the signature is printed, so that the
/// two cannot disagree. Values of `compute` have the type `T`. Integers have the type `Index`,
/// which has 32 bits where that is enough.
class Launch {
 public:
  /// A parameter's name, with a number after it if that is not negative.
  struct Name {
    Name(const char* text, int64_t ordinal = -1) : stem(text), number(ordinal) {}
    const char* stem;
    int64_t number;
  };

  Launch(Context& context, DType compute) : context_(context), compute_(compute) {}

  /// For `LOAD(x, i)`, `STORE(x, i, value)`, `HAS(x)` and `AS(type, x)[i]`.
  Launch& array(Name name, const TensorView& view);
  /// Also gives `x_stride0` and so on.
  Launch& strided(const char* name, const TensorView& view);
  /// Only a `Bytes`. `reach` is the largest index that it will be given.
  Launch& memory(Name name, Address address, int64_t reach);
  Launch& index(Name name, int64_t value);
  /// Gives `name0` and so on.
  Launch& indices(const char* name, const Dims& values);
  Launch& bits(Name name, uint64_t value);
  Launch& number(Name name, Scalar value);
  /// A struct by value, whose type the helpers define as `Record`. It must last until the launch.
  Launch& record(Name name, const void* value, size_t bytes);

  /// `cost` is roughly the steps that each takes.
  void each(const Source& source, int64_t count, int64_t cost = 1);
  void teams(const Source& source, int64_t lines, int64_t length, bool is_contiguous);

  /// For sources that are printed. `key` stands for the body and the helpers.
  struct Printed {
    Shape shape;
    std::string key;
    FunctionRef<std::string()> helpers;
    FunctionRef<std::string()> body;
  };
  /// With `only_logs`, nothing is compiled or run; see `log_kernel`.
  void run(const Printed& printed, int64_t count, int64_t length, bool is_contiguous,
           bool only_logs = false);

 private:
  enum class Kind : uint8_t { Array, Memory, Index, Bits, Number, Record };
  struct Argument {
    Kind kind;
    Name name;
    uint64_t value;
    /// An array's dtype, or -1 if it is left out; a record's size.
    int32_t detail = 0;
    const void* record = nullptr;
    const char* suffix = "";
  };

  void launch(const Source& source, int64_t count, int64_t length, bool is_contiguous);
  std::string print(const Printed& printed) const;

  Context& context_;
  DType compute_;
  SmallVector<Argument, 32> arguments_;
  bool is_wide_ = false;
};

}  // namespace plait::gpu
