#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <limits>

#include "backends/gpu/instructions.h"
#include "backends/gpu/launch.h"
#include "backends/gpu/loops.h"

namespace plait::gpu {
namespace {

// With these, a launch fits the 1,024 bytes of arguments that every OpenCL device takes.
constexpr size_t kMostArrays = 10;
constexpr size_t kMostDims = 6;
constexpr size_t kMostSteps = 92;
constexpr size_t kMostConstants = 20;

/// The outputs are the first arrays.
struct Record {
  std::array<uint64_t, kMostConstants> constants;
  std::array<int32_t, kMostDims> sizes;
  std::array<std::array<int32_t, kMostDims>, kMostArrays> strides;
  /// An operation and its arguments. That of an Input or a Constant is its place here.
  std::array<std::array<uint8_t, 4>, kMostSteps> steps;
  std::array<uint8_t, kMostArrays> types;
  std::array<uint8_t, kMostArrays> results;
  uint8_t rank;
  uint8_t step_count;
  uint8_t output_count;
  uint8_t reducer;
};

constexpr std::string_view kHelpers = R"(
typedef struct {{
  ulong constants[{0}];
  int sizes[{1}];
  int strides[{2}][{1}];
  uchar steps[{3}][4];
  uchar types[{2}];
  uchar results[{2}];
  uchar rank, step_count, output_count, reducer;
}} Record;
#define OFFSET(array, at) \
  int at = 0; \
  for (int d = 0; d < loop.rank; ++d) at += place[d] * loop.strides[array][d];
)";

constexpr std::string_view kBody = R"(
    const Bytes arrays[] = {{array0, array1, array2, array3, array4, array5, array6, array7, array8, array9}};
    int place[{0}];
    T values[{1}];
    int failed = 0;
    Total total = neutral(loop.reducer);
    ALONG(j, length) {{
      int rest = i * length + j;
      for (int d = loop.rank - 1; d >= 0; --d) {{
        place[d] = rest % loop.sizes[d];
        rest /= loop.sizes[d];
      }}
      for (int s = 0; s < loop.step_count; ++s) {{
        const int operation = loop.steps[s][0], first = loop.steps[s][1];
        if (operation == 0) {{
          OFFSET(first, at)
          values[s] = load(arrays[first], loop.types[first], at);
        }} else if (operation == 1) {{
          values[s] = from_bits(loop.constants[first]);
        }} else {{
          const T a = values[first], b = values[loop.steps[s][2]], c = values[loop.steps[s][3]];
          switch (operation) {{
{2}          }}
        }}
      }}
      total = reduce(loop.reducer, total, values[loop.results[0]]);
    }}
    total = COMBINE(loop.reducer, total);
    // An output does not move along the reduced dimensions, so the leader's last place serves.
    for (int k = 0; k < (leads ? loop.output_count : 0); ++k) {{
      OFFSET(k, at)
      store(arrays[k], loop.types[k], at, loop.reducer == NONE ? values[loop.results[k]] : (T)total);
    }}
    if (failed) AS(int, failures)[0] = 1;)";

std::string print_body(DType compute, bool with_rare) {
  std::string cases;
  for (int operation = 0; operation <= kPowerOfNumber; ++operation) {
    const std::string value = formula(operation, compute, "a", "b", "c");
    if (value.empty() || (is_rare(operation) && !with_rare)) continue;
    cases += fmt::format("            case {}: values[s] = {}; break;\n", operation, value);
  }
  return fmt::format(kBody, kMostDims, kMostSteps, cases);
}

class Encoder {
 public:
  explicit Encoder(const plugin::Loop& loop) : loop_(loop) {}

  /// False if the loop does not fit.
  bool encode() {
    const std::vector<Instruction>& steps = loop_.program.instructions;
    if (loop_.shape.size() > kMostDims || steps.size() > kMostSteps) return false;
    std::ranges::copy(loop_.shape, record.sizes.begin());
    for (size_t k = 0; k < loop_.outputs.size(); ++k) {
      if (!add_array(loop_.outputs[k])) return false;
      record.results[k] = loop_.program.outputs[k];
    }
    for (size_t s = 0; s < steps.size(); ++s) {
      if (!add_step(steps[s], record.steps[s])) return false;
    }
    record.rank = loop_.shape.size();
    record.step_count = steps.size();
    record.output_count = loop_.outputs.size();
    record.reducer = static_cast<uint8_t>(loop_.reducer);
    return true;
  }

  Record record{};
  std::array<Address, kMostArrays> addresses{};
  bool has_rare = false;

 private:
  bool add_array(const plugin::Argument& array) {
    if (arrays_ == kMostArrays || reach_of(loop_, array) > std::numeric_limits<int32_t>::max()) {
      return false;
    }
    std::ranges::copy(array.strides, record.strides[arrays_].begin());
    record.types[arrays_] = static_cast<uint8_t>(array.dtype);
    addresses[arrays_++] = array.address;
    return true;
  }

  bool add_step(const Instruction& step, std::array<uint8_t, 4>& encoded) {
    if (const int count = arity(step.opcode); count > 0) {
      encoded[0] = operation_of(loop_, step);
      for (int a = 0; a < 3; ++a) encoded[a + 1] = step.arguments[std::min(a, count - 1)];
      has_rare = has_rare || is_rare(encoded[0]);
      return true;
    }
    std::optional<Scalar> number = step.constant;
    if (step.opcode == Opcode::Input) number = loop_.inputs[step.arguments[0]].number;
    if (!number) {
      encoded = {static_cast<uint8_t>(Opcode::Input), arrays_};
      return add_array(loop_.inputs[step.arguments[0]]);
    }
    if (constants_ == kMostConstants) return false;
    encoded = {static_cast<uint8_t>(Opcode::Constant), constants_};
    record.constants[constants_++] = bits_of(*number, loop_.compute);
    return true;
  }

  const plugin::Loop& loop_;
  uint8_t arrays_ = 0;
  uint8_t constants_ = 0;
};

}  // namespace

bool run_interpreted(Context& context, const plugin::Loop& loop, Address failures) {
  Encoder encoder(loop);
  if ((loop.reducer != Reducer::None && loop.outputs.size() > 1) || !encoder.encode()) return false;
  const Extents extents(loop);
  Launch launch(context, loop.compute);
  launch.record("loop", &encoder.record, sizeof(Record))
      .memory("failures", failures, 0, bytes_of(loop));
  for (int k = 0; k < std::ssize(encoder.addresses); ++k) {
    launch.memory({"array", k}, encoder.addresses[k], 0);
  }
  const auto helpers = [&] {
    return instruction_helpers(encoder.has_rare) +
           fmt::format(kHelpers, kMostConstants, kMostDims, kMostArrays, kMostSteps);
  };
  launch.index("length", extents.length)
      .run({Shape::Teams, "small_loop", encoder.has_rare ? "interpret all" : "interpret", helpers,
            [&] { return print_body(loop.compute, encoder.has_rare); }},
           extents.results, extents.length,
           Team::of(context.lanes(), extents.results, extents.length, extents.is_contiguous));
  return true;
}

}  // namespace plait::gpu
