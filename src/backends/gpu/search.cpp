#include "ops/attributes/search.h"

#include "backends/gpu/kernels.h"

namespace plait::gpu {
namespace {

// Without `values`, each position is looked up. NaN goes after every number.
constexpr Source kSearch{Shape::Each, R"(
    const T value = HAS(values) ? LOAD(values, i) : (T)i;
    const Index start = i / row_values * length;
    Index low = value == value ? 0 : length;
    for (Index high = length; low < high;) {
      const Index middle = low + (high - low) / 2;
      const T found = LOAD(sorted, start + middle);
      if (right ? found <= value : found < value) low = middle + 1;
      else high = middle;
    }
    AS(long, places)[i] = low;)"};

void search(Context& context, const TensorView& sorted, const TensorView& values, bool right,
            const TensorView& places) {
  constexpr int64_t kSteps = 16;
  Launch(context, values.defined ? compute_dtype(values.dtype) : DType::Int64)
      .array("sorted", context.dense(sorted))
      .array("values", context.dense(values))
      .array("places", context.dense_output(places, DType::Int64))
      .index("length", sorted.shape.back())
      .index("row_values", sorted.rank() == 1 ? places.numel() : places.shape.back())
      .index("right", right ? 1 : 0)
      .each(kSearch, places.numel(), kSteps);
}

void search_sorted(Context& context, const SearchSortedAttributes& attributes, ViewSpan inputs,
                   ViewSpan outputs) {
  search(context, inputs[0], inputs[1], attributes.right, outputs[0]);
}

void run_numbers(Context& context, const RunNumbersAttributes& /*attributes*/, ViewSpan inputs,
                 ViewSpan outputs) {
  search(context, inputs[0], {}, true, outputs[0]);
}

const KernelRegistration<SearchSortedAttributes, search_sorted> kSearchSorted;
const KernelRegistration<RunNumbersAttributes, run_numbers> kRunNumbers;

}  // namespace
}  // namespace plait::gpu
