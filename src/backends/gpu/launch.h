#pragma once

#include <bit>
#include <string>
#include <string_view>

#include "backends/gpu/context.h"

namespace plait::gpu {

/// How a kernel's threads share its work.
enum class Shape : uint8_t {
  /// The body runs once for each `i`.
  Each,
  /// It runs on a team of `helpers` threads for each line `i`. `ALONG(j, n)` shares a loop among
  /// them, `COMBINE(how, value)` gives all of them their values' total, and one of them `leads`. No
  /// thread may leave early: those that are not `active` have no line, and skip each ALONG.
  Teams,
  /// It runs on all threads of a group for each `i`.
  Groups,
};

/// A kernel without its signature. It lives as long as the process.
struct Source {
  Shape shape;
  std::string_view body;
  /// What it needs beyond the prelude.
  std::string_view helpers{};
};

/// The bytes that one instruction moves.
inline constexpr int64_t kWidestLoad = 16;

inline int64_t power_of_two_from(int64_t count) {
  return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(count)));
}

/// The bits of a value in a dtype that is computed in.
uint64_t bits_of(Scalar value, DType compute);

/// The threads that share a line.
struct Team {
  /// What suits these lines.
  static Team of(int lanes, int64_t lines, int64_t length, bool is_contiguous);

  /// A power of two, and at most a group.
  int64_t helpers = 1;
  /// Whether a line's elements lie closer together than the lines.
  bool is_contiguous = false;
};

/// Holds launches back, so that those of one kernel become one launch that reads a table of their
/// arguments. They must not depend on each other.
class Bundle {
 public:
  /// What the parameters of a CUDA kernel may take.
  static constexpr size_t kTableWords = 500;
  static constexpr size_t kMostItems = 32;

  explicit Bundle(Queue& queue) : queue_(queue) {}

  void add(Binary& binary, std::span<const uint64_t> arguments, int64_t groups, int64_t bytes);
  void finish();

 private:
  struct Table {
    Binary* binary;
    /// The group at which each item ends, and after kMostItems of those the items' arguments.
    std::array<uint64_t, kTableWords> words{};
    size_t items = 0;
    int64_t bytes = 0;
  };

  void launch(Table& table);

  Queue& queue_;
  std::vector<Table> tables_;
};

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
  /// Only a `Bytes`. `reach` is the largest index that it will be given, and `bytes` is for the
  /// log.
  Launch& memory(Name name, Address address, int64_t reach, int64_t bytes = 0);
  /// A macro. Each value takes a kernel of its own.
  Launch& define(const char* name, int64_t value);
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
  void teams(const Source& source, int64_t lines, int64_t length, Team team);
  /// The source gets THREADS, which is at most LANES. The compiler leaves registers for `resident`
  /// groups on each processor.
  void groups(const Source& source, int64_t count, int threads, int resident);

  /// For sources that are printed. `key` stands for the body and the helpers.
  struct Printed {
    Shape shape;
    std::string_view name;
    std::string key;
    FunctionRef<std::string()> helpers;
    FunctionRef<std::string()> body;
    /// Then nothing is compiled or run; see `log_kernel`.
    bool only_logs = false;
    Bundle* bundle = nullptr;
  };
  void run(const Printed& printed, int64_t count, int64_t length, Team team = {});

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

  void launch(const Source& source, int64_t count, int64_t length, Team team);
  std::string print(const Printed& printed, bool reads_table) const;

  Context& context_;
  DType compute_;
  SmallVector<Argument, 32> arguments_;
  SmallVector<std::pair<const char*, int64_t>, 8> macros_;
  int threads_ = context_.lanes();
  int64_t bytes_ = 0;
  bool is_wide_ = false;
};

}  // namespace plait::gpu
