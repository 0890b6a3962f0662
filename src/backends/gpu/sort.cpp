#include "ops/attributes/sort.h"

#include <utility>

#include "backends/gpu/kernels.h"

namespace plait::gpu {
namespace {

/// The sorted runs that one pass merges.
constexpr int64_t kFan = 8;

// Each element finds its place by counting, in each other run, those that come before it.
constexpr Source kMerge{Shape::Each, R"(
    const Index row = i - i % length, own = i % length / run, first = own - own % fan;
    const long key = AS(long, keys)[i];
    Index place = i - (own - first) * run;
    for (Index other = first; other < first + fan && other <= (length - 1) / run; ++other) {
      const Index start = row + other * run;
      Index low = 0, high = other == own ? 0 : MIN(run, length - other * run);
      while (low < high) {
        const Index middle = low + (high - low) / 2;
        const long found = AS(long, keys)[start + middle];
        if (found < key || (found == key && other < own)) low = middle + 1;
        else high = middle;
      }
      place += low;
    }
    AS(long, merged_keys)[place] = key;
    AS(long, merged_payloads)[place] = AS(long, payloads)[i];)"};

// Integers that order as the values do. Adding zero makes -0 equal to 0.
constexpr Source kKeys{Shape::Each, R"(
    const T value = LOAD(x, i) + 0;
    const Bits bits = to_bits(value);
    const long key = value != value ? LARGEST_BITS : IS_FLOAT && bits < 0 ? bits ^ LARGEST_BITS : bits;
    AS(long, keys)[i] = descending ? ~key : key;
    AS(long, payloads)[i] = i % length;)"};

constexpr Source kPick{Shape::Each, R"(
    enum { RANGE, MEDIAN, NAN_MEDIAN, MODE };
    const Index row = i / count * length;
    GLOBAL const long* sorted = AS(long, keys) + row;
    Index place = first + i % count;
    if (pick == MODE) {
      place = 0;
      for (Index j = 1, run = 1, longest = 1; j < length; ++j) {
        run = sorted[j] == sorted[j - 1] && !(IS_FLOAT && sorted[j] == LARGEST_BITS) ? run + 1 : 1;
        if (run > longest) {
          longest = run;
          place = j;
        }
      }
    } else if (pick != RANGE) {
      Index numbers = length;
      while (IS_FLOAT && numbers > 0 && sorted[numbers - 1] == LARGEST_BITS) --numbers;
      place = pick == MEDIAN && numbers < length ? numbers : (numbers - 1) / 2;
    }
    const long position = AS(long, payloads)[row + place];
    move_element(values, i, x, row + position, x_type);
    AS(long, positions)[i] = position;)"};

TensorView rows_along(const TensorView& view, int64_t dim) {
  Dims order;
  for (int64_t d = 0; d < view.rank(); ++d) {
    if (d != dim) order.push_back(d);
  }
  order.push_back(dim);
  return view.with(view.permuted(order));
}

void sort(Context& context, const SortAttributes& attributes, ViewSpan inputs, ViewSpan outputs) {
  const TensorView x = context.dense(rows_along(inputs[0], attributes.dim));
  const int64_t length = x.shape.back();
  Keyed rows{context.scratch(x.shape, DType::Int64), context.scratch(x.shape, DType::Int64)};
  Launch(context, compute_dtype(x.dtype))
      .array("x", x)
      .array("keys", rows.keys)
      .array("payloads", rows.payloads)
      .index("length", length)
      .index("descending", attributes.descending ? 1 : 0)
      .each(kKeys, x.numel());
  rows = sort_rows(context, rows);
  Launch(context, compute_dtype(x.dtype))
      .array("x", x)
      .array("keys", rows.keys)
      .array("payloads", rows.payloads)
      .array("values", context.dense_output(rows_along(outputs[0], attributes.dim)))
      .array("positions", context.dense_output(rows_along(outputs[1], attributes.dim)))
      .index("length", length)
      .index("pick", static_cast<int64_t>(attributes.pick))
      .index("first", attributes.first)
      .index("count", attributes.count)
      .each(kPick, outputs[0].numel());
}

const KernelRegistration<SortAttributes, sort> kSort;

}  // namespace

Keyed sort_rows(Context& context, Keyed rows) {
  const Dims shape = rows.keys.shape;
  Keyed merged{context.scratch(shape, DType::Int64), context.scratch(shape, DType::Int64)};
  for (int64_t run = 1; run < shape.back(); run *= kFan) {
    Launch(context, DType::Int32)
        .array("keys", rows.keys)
        .array("payloads", rows.payloads)
        .array("merged_keys", merged.keys)
        .array("merged_payloads", merged.payloads)
        .index("length", shape.back())
        .index("run", run)
        .index("fan", kFan)
        .each(kMerge, shape.product(), kFan);
    std::swap(rows, merged);
  }
  return rows;
}

}  // namespace plait::gpu
