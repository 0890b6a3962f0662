#include "backends/gpu/launch.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "backends/gpu/work_log.h"
#include "core/check.h"
#include "core/dispatch.h"
#include "core/key_bytes.h"
#include "core/plain_loop.h"

namespace plait::gpu {
namespace {

// An Index is passed as the first bytes of its 64 bits.
static_assert(std::endian::native == std::endian::little);

/// Half of an int's range, so that a loop can step past its end.
constexpr int64_t kLargestNarrow = int64_t{1} << 30;

constexpr std::string_view kEach = R"(
  const Index last = MIN(count_, (group_ + 1) * span_);
  for (Index i = group_ * span_ + LANE; i < last; i += LANES) {{
{}
  }}
)";

constexpr std::string_view kGroups = R"(
  const Index i = group_;
{}
)";

constexpr std::string_view kFindItem = R"(
  int item = 0;
  while (GROUP >= table.words[item]) ++item;
  const Index group_ = (Index)(GROUP - (item == 0 ? 0 : table.words[item - 1]));
)";

constexpr std::string_view kTeams = R"(
  LOCAL_ARRAY Total shared[LANES];
  const int helpers = LANES == 1 ? 1 : helpers_, pitch = LANES == 1 ? 1 : pitch_;
  const int helper = LANE / pitch % helpers, slot = pitch == 1 ? LANE / helpers : LANE % pitch;
  for (Index turn_ = 0; turn_ < (LANES == 1 ? span_ : 1); ++turn_) {{
    const Index task = group_ * span_ + turn_;
    const bool active = task * (LANES / helpers) + slot < count_, leads = active && helper == 0;
    const Index i = active ? task * (LANES / helpers) + slot : 0;
{}
  }}
)";

}  // namespace

uint64_t bits_of(Scalar value, DType compute) {
  return dispatch_compute(compute, [&]<typename T>() {
    const T typed = value.as<T>();
    uint64_t bits = 0;
    std::memcpy(&bits, &typed, sizeof(T));
    return bits;
  });
}

Team Team::of(int lanes, int64_t lines, int64_t length, bool is_contiguous) {
  constexpr int64_t kWarp = 32;
  constexpr int64_t kManyLines = 4096;
  // Neighbouring threads should read neighbouring elements, so lines that lie side by side take a
  // warp's width of a group first. Few lines take less, to leave more threads for each.
  const int64_t side_by_side =
      is_contiguous ? 1 : std::min(lines < kManyLines ? 4 : kWarp, power_of_two_from(lines));
  // With enough lines to fill a GPU, a warp for each needs no barriers.
  if (is_contiguous && lines >= kManyLines && length <= kManyLines)
    length = std::min(length, 4 * kWarp);
  const int64_t wanted = power_of_two_from(ceil_div(length, is_contiguous ? 4 : 8));
  return {std::max<int64_t>(1, std::min(wanted, lanes / side_by_side)), is_contiguous};
}

void Bundle::add(Binary& binary, std::span<const uint64_t> arguments, int64_t groups,
                 int64_t bytes) {
  auto table = std::ranges::find(tables_, &binary, &Table::binary);
  if (table == tables_.end()) table = tables_.insert(table, {&binary});
  if (table->items == std::min(kMostItems, (kTableWords - kMostItems) / arguments.size())) {
    launch(*table);
  }
  const size_t item = table->items++;
  table->words[item] = (item == 0 ? 0 : table->words[item - 1]) + groups;
  std::ranges::copy(arguments, &table->words[kMostItems + item * arguments.size()]);
  table->bytes += bytes;
}

void Bundle::launch(Table& table) {
  const Parameter words{table.words.data(), sizeof(table.words), false};
  log_work("launch", std::exchange(table.bytes, 0), "bundle");
  queue_.launch(*table.binary, {&words, 1},
                static_cast<int64_t>(table.words[std::exchange(table.items, 0) - 1]),
                queue_.target().lanes());
}

void Bundle::finish() {
  for (Table& table : tables_) launch(table);
  tables_.clear();
}

Launch& Launch::array(Name name, const TensorView& view) {
  const int64_t reach = view.defined ? view.extent() : 0;
  memory(name, address_of(view), reach, std::min(reach, view.numel()) * itemsize(view.dtype));
  arguments_.back().kind = Kind::Array;
  arguments_.back().detail = view.defined ? static_cast<int32_t>(view.dtype) : -1;
  if (view.defined) context_.queue().target().check_dtype(view.dtype);
  return *this;
}

Launch& Launch::define(const char* name, int64_t value) {
  macros_.emplace_back(name, value);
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

Launch& Launch::memory(Name name, Address address, int64_t reach, int64_t bytes) {
  bytes_ += bytes;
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
  launch(source, count, cost, {});
}

void Launch::teams(const Source& source, int64_t lines, int64_t length, bool is_contiguous) {
  launch(source, lines, length, Team::of(context_.lanes(), lines, length, is_contiguous));
}

void Launch::teams(const Source& source, int64_t lines, int64_t length, Team team) {
  launch(source, lines, length, team);
}

void Launch::groups(const Source& source, int64_t count, int threads, int resident) {
  threads_ = threads;
  define("THREADS", threads).define("RESIDENT", resident).launch(source, count, 1, {});
}

void Launch::launch(const Source& source, int64_t count, int64_t length, Team team) {
  const auto place = reinterpret_cast<uintptr_t>(&source);
  run({source.shape,
       context_.job().name,
       {reinterpret_cast<const char*>(&place), sizeof(place)},
       [&] { return std::string(source.helpers); },
       [&] { return std::string(source.body); }},
      count, length, team);
}

std::string Launch::print(const Printed& printed, bool reads_table) const {
  std::string macros;
  for (const auto& [name, value] : macros_) macros += fmt::format("#define {} {}\n", name, value);
  std::string signature;
  std::string opening(reads_table ? kFindItem : "  const Index group_ = (Index)GROUP;\n");
  for (const Argument& argument : arguments_) {
    std::string name = std::string(argument.name.stem) + argument.suffix;
    if (argument.name.number >= 0) name += std::to_string(argument.name.number);
    const bool is_memory = argument.kind <= Kind::Memory;
    const std::string raw = argument.kind == Kind::Number ? name + "_raw" : name;
    const char* type = is_memory                       ? "Bytes"
                       : argument.kind == Kind::Index  ? "Index"
                       : argument.kind == Kind::Record ? "Record"
                                                       : "ulong";
    if (reads_table) {
      opening +=
          fmt::format("  const {0} {1} = ({0})table.words[{2} + item * {3}];\n", type, raw,
                      Bundle::kMostItems + (&argument - arguments_.data()), arguments_.size());
    } else {
      signature += signature.empty() ? "\n    " : ",\n    ";
      signature += is_memory ? fmt::format("MEMORY({})", name) : fmt::format("{} {}", type, raw);
      if (is_memory) opening += fmt::format("  OPEN({})\n", name);
    }
    if (argument.kind == Kind::Array) {
      opening += fmt::format("  const int {}_type = {};\n", name, argument.detail);
    } else if (argument.kind == Kind::Number) {
      opening += fmt::format("  const T {} = from_bits({});\n", name, raw);
    }
  }
  if (reads_table) {
    macros += fmt::format("typedef struct {{ ulong words[{}]; }} Table;\n", Bundle::kTableWords);
    signature = "const Table table";
  }
  const std::string body = printed.body();
  const std::string work = printed.shape == Shape::Teams  ? fmt::format(kTeams, body)
                           : printed.shape == Shape::Each ? fmt::format(kEach, body)
                                                          : fmt::format(kGroups, body);
  return fmt::format("typedef {} Index;\n{}{}\n{} void {}({}) {{\n{}{}}}\n",
                     is_wide_ ? "long" : "int", macros, printed.helpers(),
                     printed.shape == Shape::Groups ? "KERNEL_OF(THREADS, RESIDENT)" : "KERNEL",
                     kEntryPoint, signature, opening, work);
}

void Launch::run(const Printed& printed, int64_t count, int64_t length, Team team) {
  if (count == 0) return;
  Target& target = context_.queue().target();
  target.check_dtype(compute_);
  const int lanes = target.lanes();
  int64_t tasks = count;
  int64_t span = printed.shape == Shape::Each ? lanes : 1;
  if (printed.shape == Shape::Teams) {
    const int64_t teams = lanes / team.helpers;
    index("helpers_", team.helpers).index("pitch_", team.is_contiguous ? 1 : teams);
    tasks = ceil_div(count, teams);
  }
  if (lanes == 1 && printed.shape != Shape::Groups) {
    constexpr int64_t kLeastSteps = 4096;
    span = std::max(ceil_div(tasks, int64_t{8} * target.processors()),
                    ceil_div(kLeastSteps, std::max<int64_t>(length, 1)));
    span = std::min(span, tasks);
  }
  index("count_", count).index("span_", span);
  const int64_t groups = ceil_div(tasks, span);

  const bool reads_table = printed.bundle != nullptr && 2 * arguments_.size() < Bundle::kTableWords;
  std::string key = printed.key + static_cast<char>(compute_) + (is_wide_ ? 'w' : 'n') +
                    (reads_table ? 't' : 'p');
  for (const Argument& argument : arguments_) {
    if (argument.kind == Kind::Array) key += static_cast<char>(argument.detail);
  }
  for (const auto& [name, value] : macros_) {
    appender_to(key)(value);
  }
  const auto source = [&] { return print(printed, reads_table); };
  if (printed.only_logs) return log_kernel(key, compute_, source);
  Binary* binary = nullptr;
  with_room(context_.services(),
            [&] { binary = &target.binary(key, printed.name, compute_, source); });
  if (reads_table) {
    SmallVector<uint64_t, 48> values;
    for (const Argument& argument : arguments_) values.push_back(argument.value);
    return printed.bundle->add(*binary, values, groups, bytes_);
  }
  SmallVector<Parameter, 48> parameters;
  for (const Argument& argument : arguments_) {
    if (argument.kind == Kind::Record) {
      parameters.push_back({argument.record, static_cast<size_t>(argument.detail), false});
      continue;
    }
    const size_t bytes = argument.kind == Kind::Index && !is_wide_ ? 4 : 8;
    parameters.push_back({&argument.value, bytes, argument.kind <= Kind::Memory});
  }
  log_work("launch", bytes_, printed.name);
  context_.queue().launch(*binary, parameters, groups, threads_);
}

}  // namespace plait::gpu
