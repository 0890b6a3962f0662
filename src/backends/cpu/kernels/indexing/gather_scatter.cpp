// Gathers and scatters are one nest of loops over the selection, which moves three pointers: into
// the table, the offsets and the selection's values. Where the offset does not change along the
// innermost loop, whole rows move at once.

#include <algorithm>
#include <optional>
#include <span>
#include <type_traits>

#include "backends/cpu/kernels/indexing/index_offsets.h"
#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/kernels/staging.h"
#include "backends/cpu/runtime/threads.h"
#include "core/dispatch.h"
#include "ops/attributes/indexing.h"

namespace plait::cpu {
namespace {

/// Positions or strides, in elements.
struct Steps {
  int64_t table = 0;
  int64_t offset = 0;
  int64_t value = 0;

  Steps operator*(int64_t n) const { return {table * n, offset * n, value * n}; }
  Steps operator+(const Steps& b) const {
    return {table + b.table, offset + b.offset, value + b.value};
  }
  friend bool operator==(const Steps&, const Steps&) = default;
};

struct Loop {
  int64_t size = 1;
  Steps steps{};
};

/// From the outermost to the innermost; at least two.
using Loops = SmallVector<Loop, 8>;

/// One of `count` disjoint parts of the table. A hash deals out blocks of offsets, so the parts get
/// even work also when the indices crowd into one range.
struct Share {
  uint64_t number = 0;
  uint64_t count = 1;

  bool contains(int64_t offset) const {
    const uint64_t hash = (static_cast<uint64_t>(offset) >> 10) * 0x9E3779B97F4A7C15U >> 32;
    return hash * count >> 32 == number;
  }
};

struct Job {
  /// Runs the two innermost loops.
  void (*run)(const Job& job, Steps start, Loop rows, Loop columns);
  void* table;
  const int64_t* offsets;
  LeanOffsets::Scale scale;
  void* values;
  /// Heeded only where whole rows move.
  Share share{};
};

struct Read {
  template <typename T>
  static void move(const T& element, T& value) {
    value = element;
  }
};

struct Overwrite {
  template <typename T>
  static void move(T& element, const T& value) {
    element = value;
  }
};

struct Add {
  template <typename Sum, typename T>
  static void move(Sum& element, const T& value) {
    element = static_cast<Sum>(element + static_cast<Sum>(value));
  }
};

struct Multiply {
  template <typename T>
  static void move(T& element, const T& value) {
    element *= value;
  }
};

template <bool kLargest>
struct Extreme {
  template <typename T>
  static void move(T& element, const T& value) {
    const bool is_nan = value != value;  // NOLINT(misc-redundant-expression)
    element = (kLargest ? value > element : value < element) || is_nan ? value : element;
  }
};

template <typename Move, typename Element, typename Value>
void move_row(Element* __restrict row, Value* __restrict values, Loop columns) {
  const Steps steps = columns.steps;
  if (steps.table == 1 && steps.value == 1) {
    for (int64_t i = 0; i < columns.size; ++i) Move::move(row[i], values[i]);
  } else if (steps.table == 1 && steps.value == 0) {
    for (int64_t i = 0; i < columns.size; ++i) Move::move(row[i], *values);
  } else {
    for (int64_t i = 0; i < columns.size; ++i) {
      Move::move(row[i * steps.table], values[i * steps.value]);
    }
  }
}

template <typename Move, typename Element, typename Value = Element>
void move_block(const Job& job, Steps start, Loop rows, Loop columns) {
  // The processor cannot guess where the next rows lie.
  constexpr int64_t kPrefetchedRows = 8;
  const Share share = job.share;
  const LeanOffsets::Scale scale = job.scale;
  const Steps steps = columns.steps;
  auto* table = static_cast<Element*>(job.table) + start.table;
  const int64_t* offsets = job.offsets + start.offset;
  auto* values = static_cast<Value*>(job.values) + start.value;
  for (int64_t left = rows.size; left > 0; --left) {
    if (steps.table == 0 && steps.offset == 1 && scale.stride == 1) {
#pragma GCC unroll 4
      for (int64_t i = 0; i < columns.size; ++i) {
        Move::move(table[LeanOffsets::Scale{scale.largest}(offsets[i])], values[i * steps.value]);
      }
    } else if (steps.offset != 0) {
      for (int64_t i = 0; i < columns.size; ++i) {
        Move::move(table[i * steps.table + scale(offsets[i * steps.offset])],
                   values[i * steps.value]);
      }
    } else {
      if (left > kPrefetchedRows) {
        const int64_t ahead = scale(offsets[kPrefetchedRows * rows.steps.offset]);
        if (share.contains(ahead)) __builtin_prefetch(table + ahead);
      }
      const int64_t offset = scale(*offsets);
      if (share.contains(offset)) move_row<Move>(table + offset, values, columns);
    }
    table += rows.steps.table;
    offsets += rows.steps.offset;
    values += rows.steps.value;
  }
}

void run_nest(const Job& job, std::span<const Loop> loops, Steps start = {}) {
  if (loops.size() == 2) {
    job.run(job, start, loops[0], loops[1]);
    return;
  }
  for (int64_t i = 0; i < loops[0].size; ++i) {
    run_nest(job, loops.subspan(1), start + loops[0].steps * i);
  }
}

/// The selection's dimensions in the given order, merged wherever the strides allow.
Loops make_loops(const IndexMap& map, const Dims& order, const Layout& table,
                 const LeanOffsets& offsets, const Layout& values) {
  Loops loops;
  for (const int64_t dim : order) {
    const int64_t size = map.shape[dim];
    if (size == 1) continue;
    const int64_t follower = map.follows[dim];
    const Steps steps{follower == IndexMap::kNone ? 0 : table.strides[follower],
                      offsets.stride(dim), values.strides[dim]};
    if (!loops.empty() && loops.back().steps == steps * size) {
      loops.back() = {loops.back().size * size, steps};
    } else {
      loops.push_back({size, steps});
    }
  }
  while (loops.size() < 2) loops.insert(loops.begin(), {});
  return loops;
}

/// The outermost allowed loop that divides evenly enough among the threads, or else the longest.
std::optional<size_t> loop_to_split(const Loops& loops, FunctionRef<bool(const Loop&)> allowed) {
  const int64_t threads = available_threads();
  std::optional<size_t> longest;
  for (size_t i = 0; i < loops.size(); ++i) {
    if (loops[i].size == 1 || !allowed(loops[i])) continue;
    if (loops[i].size % threads == 0 || loops[i].size >= 8 * threads) return i;
    if (!longest || loops[i].size > loops[*longest].size) longest = i;
  }
  return longest;
}

void run_split(const Job& job, const Loops& loops, size_t split, int64_t total) {
  const Loop whole = loops[split];
  parallel_for(whole.size, grain_for(total / whole.size), [&](int64_t begin, int64_t end) {
    Loops part = loops;
    part[split].size = end - begin;
    run_nest(job, part, whole.steps * begin);
  });
}

/// For when every element of the nest has a destination of its own.
void run_independent(const Job& job, const Loops& loops, int64_t total) {
  run_split(job, loops, loop_to_split(loops, [](const Loop&) { return true; }).value_or(0), total);
}

/// Gives each element of the table to one thread, which meets its values in the nest's order.
void run_ordered(const Job& job, const Loops& loops, int64_t total, int64_t element_bytes) {
  // With less than these, threads would mostly fight over cache lines or skip rows.
  constexpr int64_t kBytesPerThread = 1024;
  constexpr int64_t kBytesPerRow = 128;
  const int64_t threads = std::min<int64_t>(available_threads(), total / kGrainElements + 1);
  // Two steps of a loop that the table follows never reach the same element.
  const std::optional<size_t> split = loop_to_split(loops, [&](const Loop& loop) {
    return loop.size * loop.steps.table * element_bytes >= threads * kBytesPerThread;
  });
  const Loop& columns = loops.back();
  if (split) {
    run_split(job, loops, *split, total);
  } else if (columns.steps.offset == 0 && columns.size >= kBytesPerRow / element_bytes) {
    parallel_for(threads, 1, [&](int64_t begin, int64_t end) {
      for (int64_t number = begin; number < end; ++number) {
        Job part = job;
        part.share = {static_cast<uint64_t>(number), static_cast<uint64_t>(threads)};
        run_nest(part, loops);
      }
    });
  } else {
    run_nest(job, loops);
  }
}

void gather(const GatherAttributes& attributes, ViewSpan inputs, ViewSpan outputs) {
  const IndexMap& map = attributes.map;
  const TensorView& table = inputs[0];
  const TensorView& result = outputs[0];
  const LeanOffsets offsets(map, table, inputs.subspan(1));
  const auto run = dispatch_itemsize(table.dtype, []<typename T>() { return move_block<Read, T>; });
  run_independent({run, table.bytes(), offsets.data(), offsets.scale(), result.bytes()},
                  make_loops(map, stride_order(result.strides), table, offsets, result),
                  result.numel());
}

/// Follows the table through memory. The dimensions along which values can collide tie, and so keep
/// their row-major order.
Dims scatter_order(const IndexMap& map, const Layout& table) {
  int64_t indexed_stride = 0;
  for (const int64_t dim : map.indexed) {
    indexed_stride = std::max(indexed_stride, table.strides[dim]);
  }
  Dims strides;
  for (const int64_t follower : map.follows) {
    strides.push_back(follower == IndexMap::kNone ? indexed_stride : table.strides[follower]);
  }
  return stride_order(strides);
}

decltype(Job::run) scatter_function(Combine combine, DType dtype) {
  if (combine == Combine::Overwrite) {
    return dispatch_itemsize(dtype, []<typename T>() { return move_block<Overwrite, T>; });
  }
  if (combine != Combine::Add) {
    return dispatch_compute(dtype, [&]<typename T>() -> decltype(Job::run) {
      if (combine == Combine::Max) return move_block<Extreme<true>, T>;
      if (combine == Combine::Min) return move_block<Extreme<false>, T>;
      if constexpr (std::is_integral_v<T>) {
        return move_block<Multiply, std::make_unsigned_t<T>>;  // wraps around
      } else {
        return move_block<Multiply, T>;
      }
    });
  }
  return dispatch(dtype, []<typename T>() {
    if constexpr (std::is_class_v<T>) {
      return move_block<Add, float, T>;
    } else if constexpr (std::is_integral_v<T> && std::is_signed_v<T>) {
      return move_block<Add, std::make_unsigned_t<T>>;  // wraps around
    } else {
      return move_block<Add, T>;
    }
  });
}

void scatter(const ScatterAttributes& attributes, ViewSpan inputs, ViewSpan outputs) {
  const IndexMap& map = attributes.map;
  const TensorView& table = inputs[0];
  const TensorView& result = outputs[0];
  const int64_t total = map.shape.product();
  if (total == 0) {
    if (table.bytes() != result.bytes()) copy(result, table);
    return;
  }
  const bool widens = attributes.combine == Combine::Add && is_half(result.dtype);
  const std::optional<StagedOutput> sums =
      widens ? std::make_optional<StagedOutput>(result, DType::Float32) : std::nullopt;
  const TensorView& target = sums ? sums->view() : result;
  const LeanOffsets offsets(map, target, inputs.subspan(2));
  if (table.bytes() != target.bytes()) copy(target, table);

  const Job job{scatter_function(attributes.combine, result.dtype), target.bytes(), offsets.data(),
                offsets.scale(), inputs[1].bytes()};
  const Loops loops = make_loops(map, scatter_order(map, target), target, offsets,
                                 inputs[1].broadcast_to(map.shape));
  if (map.distinct) {
    run_independent(job, loops, total);
  } else {
    run_ordered(job, loops, total, itemsize(target.dtype));
  }
  if (sums) sums->commit();
}

const KernelRegistration<GatherAttributes, gather> kGather;
const KernelRegistration<ScatterAttributes, scatter> kScatter;

}  // namespace
}  // namespace plait::cpu
