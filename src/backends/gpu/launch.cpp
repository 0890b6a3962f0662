#include "backends/gpu/launch.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cstring>

#include "core/dispatch.h"
#include "core/plain_loop.h"

namespace plait::gpu {
namespace {

// An Index is passed as the first bytes of its 64 bits.
static_assert(std::endian::native == std::endian::little);

/// Half of an int's range, so that a loop can step past its end.
constexpr int64_t kLargestNarrow = int64_t{1} << 30;
/// The prelude's BATCH, where groups have several threads.
constexpr int64_t kBatch = 4;

constexpr std::string_view kEach = R"(
  const Index last = MIN(count_, ((Index)GROUP + 1) * span_);
  for (Index i = (Index)GROUP * span_ + LANE; i < last; i += LANES * {}) {{
{}
  }}
)";

constexpr std::string_view kTeams = R"(
  LOCAL_ARRAY Total shared[LANES];
  const int helpers = LANES == 1 ? 1 : helpers_, pitch = LANES == 1 ? 1 : pitch_;
  const int helper = LANE / pitch % helpers, slot = pitch == 1 ? LANE / helpers : LANE % pitch;
  for (Index task = (Index)GROUP * span_; task < ((Index)GROUP + 1) * span_; ++task) {{
    const bool active = task * (LANES / helpers) + slot < count_, leads = active && helper == 0;
    const Index i = active ? task * (LANES / helpers) + slot : 0;
{}
  }}
)";

int64_t power_of_two_from(int64_t count) {
  return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(count)));
}

}  // namespace

uint64_t bits_of(Scalar value, DType compute) {
  return dispatch_compute(compute, [&]<typename T>() {
    const T typed = value.as<T>();
    uint64_t bits = 0;
    std::memcpy(&bits, &typed, sizeof(T));
    return bits;
  });
}

int team_size(int lanes, int64_t lines, int64_t length, bool is_contiguous) {
  // Neighbouring threads should read neighbouring elements, so lines that lie side by side take a
  // warp's width of a group first.
  constexpr int64_t kWarp = 32;
  const int64_t side_by_side = is_contiguous ? 1 : std::min(kWarp, power_of_two_from(lines));
  // With enough lines to fill a GPU, a warp for each needs no barriers.
  constexpr int64_t kManyLines = 4096;
  if (is_contiguous && lines >= kManyLines && length <= kManyLines)
    length = std::min(length, 4 * kWarp);
  const int64_t wanted = power_of_two_from(ceil_div(length, is_contiguous ? 4 : 16));
  return static_cast<int>(std::max<int64_t>(1, std::min(wanted, lanes / side_by_side)));
}

Launch& Launch::array(Name name, const TensorView& view) {
  memory(name, address_of(view), view.defined ? view.extent() : 0);
  arguments_.back().kind = Kind::Array;
  arguments_.back().detail = view.defined ? static_cast<int32_t>(view.dtype) : -1;
  return *this;
}

Launch& Launch::strided(const char* name, const TensorView& view) {
  array(name, view);
  for (int64_t d = 0; d < view.rank(); ++d) {
    index({name, d}, view.shape[d] == 1 ? 0 : view.strides[d]);
    arguments_.back().suffix = "_stride";
  }
  return *this;
}

Launch& Launch::memory(Name name, Address address, int64_t reach) {
  is_wide_ = is_wide_ || reach > kLargestNarrow;
  arguments_.push_back({Kind::Memory, name, address});
  return *this;
}

Launch& Launch::index(Name name, int64_t value) {
  is_wide_ = is_wide_ || value > kLargestNarrow || value < -kLargestNarrow;
  arguments_.push_back({Kind::Index, name, static_cast<uint64_t>(value)});
  return *this;
}

Launch& Launch::indices(const char* name, const Dims& values) {
  for (int64_t d = 0; d < values.rank(); ++d) index({name, d}, values[d]);
  return *this;
}

Launch& Launch::bits(Name name, uint64_t value) {
  arguments_.push_back({Kind::Bits, name, value});
  return *this;
}

Launch& Launch::number(Name name, Scalar value) {
  arguments_.push_back({Kind::Number, name, bits_of(value, compute_)});
  return *this;
}

Launch& Launch::record(Name name, const void* value, size_t bytes) {
  arguments_.push_back({Kind::Record, name, 0, static_cast<int32_t>(bytes), value});
  return *this;
}

void Launch::each(const Source& source, int64_t count, int64_t cost) {
  launch(source, count, cost, false);
}

void Launch::teams(const Source& source, int64_t lines, int64_t length, bool is_contiguous) {
  launch(source, lines, length, is_contiguous);
}

void Launch::launch(const Source& source, int64_t count, int64_t length, bool is_contiguous) {
  const auto place = reinterpret_cast<uintptr_t>(&source);
  run({source.shape,
       {reinterpret_cast<const char*>(&place), sizeof(place)},
       [&] { return std::string(source.helpers); },
       [&] { return std::string(source.body); }},
      count, length, is_contiguous);
}

std::string Launch::print(const Printed& printed) const {
  std::string signature;
  std::string opening;
  for (const Argument& argument : arguments_) {
    std::string name = std::string(argument.name.stem) + argument.suffix;
    if (argument.name.number >= 0) name += std::to_string(argument.name.number);
    signature += signature.empty() ? "\n    " : ",\n    ";
    if (argument.kind == Kind::Array || argument.kind == Kind::Memory) {
      signature += fmt::format("MEMORY({})", name);
      opening += fmt::format("  OPEN({})\n", name);
      if (argument.kind == Kind::Array) {
        opening += fmt::format("  const int {}_type = {};\n", name, argument.detail);
      }
    } else if (argument.kind == Kind::Number) {
      signature += fmt::format("ulong {}_raw", name);
      opening += fmt::format("  const T {0} = from_bits({0}_raw);\n", name);
    } else {
      signature += argument.kind == Kind::Index  ? "Index "
                   : argument.kind == Kind::Bits ? "ulong "
                                                 : "Record ";
      signature += name;
    }
  }
  const std::string work =
      printed.shape == Shape::Teams
          ? fmt::format(kTeams, printed.body())
          : fmt::format(kEach, printed.shape == Shape::Batches ? "BATCH" : "1", printed.body());
  return fmt::format("typedef {} Index;\n{}\nKERNEL void {}({}) {{\n{}{}}}\n",
                     is_wide_ ? "long" : "int", printed.helpers(), kEntryPoint, signature, opening,
                     work);
}

void Launch::run(const Printed& printed, int64_t count, int64_t length, bool is_contiguous,
                 bool only_logs) {
  if (count == 0) return;
  Target& target = context_.queue().target();
  const int lanes = target.lanes();
  int64_t tasks = count;
  int64_t span = printed.shape == Shape::Batches ? lanes * kBatch : lanes;
  if (printed.shape == Shape::Teams) {
    const int helpers = team_size(lanes, count, length, is_contiguous);
    index("helpers_", helpers).index("pitch_", is_contiguous ? 1 : lanes / helpers);
    tasks = ceil_div(count, lanes / helpers);
    span = 1;
  }
  if (lanes == 1) {
    constexpr int64_t kLeastSteps = 4096;
    span = std::max(ceil_div(tasks, int64_t{8} * target.processors()),
                    ceil_div(kLeastSteps, std::max<int64_t>(length, 1)));
    span = std::min(span, tasks);
  }
  index("count_", count).index("span_", span);

  std::string key = printed.key + static_cast<char>(compute_) + (is_wide_ ? 'w' : 'n');
  for (const Argument& argument : arguments_) {
    if (argument.kind == Kind::Array) key += static_cast<char>(argument.detail);
  }
  const auto source = [&] { return print(printed); };
  if (only_logs) return log_kernel(key, compute_, source);
  SmallVector<Parameter, 48> parameters;
  for (const Argument& argument : arguments_) {
    if (argument.kind == Kind::Record) {
      parameters.push_back({argument.record, static_cast<size_t>(argument.detail), false});
      continue;
    }
    const size_t bytes = argument.kind == Kind::Index && !is_wide_ ? 4 : 8;
    parameters.push_back({&argument.value, bytes, argument.kind <= Kind::Memory});
  }
  context_.queue().launch(target.binary(key, compute_, source), parameters, ceil_div(tasks, span));
}

}  // namespace plait::gpu
