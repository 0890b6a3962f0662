#include "graph/attributes.h"

#include <algorithm>
#include <array>
#include <mutex>
#include <set>
#include <type_traits>
#include <unordered_map>

#include "ops/attributes/attention.h"
#include "ops/attributes/batch_norm.h"
#include "ops/attributes/convolution.h"
#include "ops/attributes/creation.h"
#include "ops/attributes/ctc.h"
#include "ops/attributes/embedding.h"
#include "ops/attributes/flip.h"
#include "ops/attributes/grid_sample.h"
#include "ops/attributes/indexing.h"
#include "ops/attributes/join.h"
#include "ops/attributes/loss.h"
#include "ops/attributes/matmul.h"
#include "ops/attributes/pad.h"
#include "ops/attributes/poisson.h"
#include "ops/attributes/pooling.h"
#include "ops/attributes/random.h"
#include "ops/attributes/recurrent.h"
#include "ops/attributes/reduction.h"
#include "ops/attributes/require.h"
#include "ops/attributes/resampling.h"
#include "ops/attributes/sample_norm.h"
#include "ops/attributes/scan.h"
#include "ops/attributes/scatter_rows.h"
#include "ops/attributes/search.h"
#include "ops/attributes/softmax.h"
#include "ops/attributes/sort.h"
#include "ops/attributes/triangle.h"
#include "ops/attributes/unscale.h"
#include "ops/kernel_rule.h"

namespace plait::graph {
namespace {

// Saved graphs hold the names of these fields, and enums as numbers. The structured binding does
// not compile unless it names every field.
#define PLAIT_FIELDS(Type, ...)                       \
  void with_fields(Type& record, const auto& visit) { \
    auto& [__VA_ARGS__] = record;                     \
    visit(#__VA_ARGS__, __VA_ARGS__);                 \
  }

PLAIT_FIELDS(AttentionAttributes, scale, is_causal, has_dropout, keep, keep_scale)
PLAIT_FIELDS(AttentionBackwardAttributes, forward, wants_scores)
PLAIT_FIELDS(ConvolutionGeometry, input_size, kernel_size, output_size, stride, padding, dilation,
             groups)
PLAIT_FIELDS(ConvolutionAttributes, geometry)
PLAIT_FIELDS(ConvolutionDataGradientAttributes, geometry)
PLAIT_FIELDS(ConvolutionWeightGradientAttributes, geometry, with_bias, channels_last)
PLAIT_FIELDS(ArangeAttributes, start, step)
PLAIT_FIELDS(CtcAttributes, steps, first_labels, label_counts, blank, zero_infinity, with_gradient)
PLAIT_FIELDS(BagSumAttributes, padding, mean)
PLAIT_FIELDS(FlipAttributes, dims)
PLAIT_FIELDS(GridSampleAttributes, taps, outside, align_corners)
PLAIT_FIELDS(GridSampleBackwardAttributes, forward)
PLAIT_FIELDS(IndexRules, op, wraps, throws_index_error)
PLAIT_FIELDS(IndexMap, rules, shape, follows, indexed, trailing_dims, distinct)
PLAIT_FIELDS(GatherAttributes, map)
PLAIT_FIELDS(ScatterAttributes, map, combine)
PLAIT_FIELDS(NonzeroAttributes, count)
PLAIT_FIELDS(CatAttributes, dim)
PLAIT_FIELDS(MatmulAttributes, transpose_a, transpose_b)
PLAIT_FIELDS(NllLossAttributes, ignore_index, reduces, averages)
PLAIT_FIELDS(NllLossBackwardAttributes, forward)
PLAIT_FIELDS(BatchNormAttributes, eps)
PLAIT_FIELDS(BatchNormGradientSumsAttributes, eps)
PLAIT_FIELDS(BatchNormInputGradientAttributes, eps, count)
PLAIT_FIELDS(PadAttributes, shape, before, mode, value)
PLAIT_FIELDS(TriangleAttributes, diagonal, upper)
PLAIT_FIELDS(PoissonAttributes, stream)
PLAIT_FIELDS(AxisPart, whole_input, whole_output, first_input, first_output)
PLAIT_FIELDS(TensorPart, whole, origin)
PLAIT_FIELDS(PoolAxis, input, output, adaptive, kernel, stride, padding, dilation, part)
PLAIT_FIELDS(MaxPoolAttributes, axes)
PLAIT_FIELDS(MaxPoolBackwardAttributes, axes)
PLAIT_FIELDS(AvgPoolAttributes, axes, count_include_pad, divisor_override)
PLAIT_FIELDS(AvgPoolBackwardAttributes, forward)
PLAIT_FIELDS(UniformAttributes, stream, from, width, highest, part)
PLAIT_FIELDS(NormalAttributes, stream, mean, std, part)
PLAIT_FIELDS(BernoulliAttributes, stream, threshold, part)
PLAIT_FIELDS(RandomIntegerAttributes, stream, lowest, highest, part)
PLAIT_FIELDS(PermutationAttributes, stream)
PLAIT_FIELDS(RecurrentLayerAttributes, kind, batch_sizes, reverse, keeps_trace)
PLAIT_FIELDS(RecurrentLayerBackwardAttributes, forward)
PLAIT_FIELDS(ExtremeAttributes, dim, largest)
PLAIT_FIELDS(RequireAttributes, message, throws_value_error)
PLAIT_FIELDS(ResampleAxis, input, output, scale_factor, filter, align_corners, antialias, part)
PLAIT_FIELDS(ResampleAttributes, axes, transposed)
PLAIT_FIELDS(LayerNormAttributes, rank, eps, centered)
PLAIT_FIELDS(LayerNormBackwardAttributes, forward)
PLAIT_FIELDS(GroupNormAttributes, groups, eps)
PLAIT_FIELDS(GroupNormBackwardAttributes, forward)
PLAIT_FIELDS(ScanAttributes, dim, combine, reversed)
PLAIT_FIELDS(RecurrenceAttributes, dim, reversed)
PLAIT_FIELDS(RunningExtremeAttributes, dim, largest)
PLAIT_FIELDS(ScatterRowsAttributes, overwrite)
PLAIT_FIELDS(SearchSortedAttributes, right)
PLAIT_FIELDS(RunNumbersAttributes, length)
PLAIT_FIELDS(SoftmaxAttributes, dim, logarithm)
PLAIT_FIELDS(SoftmaxBackwardAttributes, forward)
PLAIT_FIELDS(SortAttributes, dim, pick, first, count, descending)
PLAIT_FIELDS(UnscaleAttributes, factor)
void with_fields(BatchNormStatisticsAttributes& /*value*/, const auto& visit) { visit(""); }

/// Calls `visit(name, field)` for each field but a random stream.
void each_field(auto& value, const auto& visit) {
  with_fields(value, [&](std::string_view names, auto&... fields) {
    [[maybe_unused]] const auto next = [&]<typename T>(T& field) {
      const std::string_view name = names.substr(0, names.find(','));
      names.remove_prefix(std::min(names.size(), name.size() + 2));
      if constexpr (!std::is_same_v<T, RandomStream>) visit(std::string(name), field);
    };
    (next(fields), ...);
  });
}

/// Text that lives as long as the process, as a literal does.
std::string_view interned(const std::string& text) {
  static std::mutex mutex;
  static auto& known = *new std::set<std::string>;
  const std::lock_guard lock(mutex);
  return *known.insert(text).first;
}

template <typename T>
Checkpoint encode(T value) {
  if constexpr (std::is_same_v<T, Scalar>) {
    if (value.dtype() == DType::Bool) return value.template as<bool>();
    if (value.is_floating_point()) return value.template as<double>();
    return value.template as<int64_t>();
  } else if constexpr (std::is_enum_v<T>) {
    return static_cast<int64_t>(value);
  } else if constexpr (std::is_arithmetic_v<T>) {
    return value;
  } else if constexpr (std::is_convertible_v<T, std::string_view>) {
    return std::string(value);
  } else if constexpr (std::is_same_v<T, std::optional<int64_t>>) {
    return value ? Checkpoint(*value) : Checkpoint();
  } else if constexpr (std::is_same_v<T, DimSet>) {
    Dims dims;
    for (int64_t d = 0; d < kMaxDims; ++d) {
      if (value.contains(d)) dims.push_back(d);
    }
    return encode(dims);
  } else if constexpr (requires { value.begin(); }) {
    Checkpoint::List items;
    for (const auto& item : value) items.push_back(encode(item));
    return items;
  } else {
    Checkpoint::Dict fields;
    each_field(value, [&](std::string name, auto& field) {
      if constexpr (requires { field.is_whole(); }) {
        if (field.is_whole()) return;
      }
      fields.emplace_back(std::move(name), encode(field));
    });
    return fields;
  }
}

template <typename T>
void decode(const Checkpoint& saved, T& value) {
  if constexpr (std::is_same_v<T, Scalar>) {
    if (saved.is<bool>()) {
      value = saved.as<bool>();
    } else {
      value = saved.is<double>() ? Scalar(saved.as<double>()) : Scalar(saved.as<int64_t>());
    }
  } else if constexpr (std::is_same_v<T, bool> || std::is_same_v<T, std::string>) {
    value = saved.as<T>();
  } else if constexpr (std::is_floating_point_v<T>) {
    value = static_cast<T>(saved.as<double>());
  } else if constexpr (std::is_integral_v<T> || std::is_enum_v<T>) {
    const auto number = saved.as<int64_t>();
    value = static_cast<T>(number);
    PLAIT_CHECK(static_cast<int64_t>(value) == number, "expected a smaller number than {}", number);
  } else if constexpr (std::is_same_v<T, std::string_view>) {
    value = interned(saved.as<std::string>());
  } else if constexpr (std::is_same_v<T, std::optional<int64_t>>) {
    if (!saved.is<Checkpoint::None>()) value = saved.as<int64_t>();
  } else if constexpr (std::is_same_v<T, DimSet>) {
    Dims dims;
    decode(saved, dims);
    value = DimSet("load", dims, kMaxDims);
  } else if constexpr (requires { value.begin(); }) {
    const Checkpoint::List& items = saved.items();
    if constexpr (requires { value.resize(0); }) value.resize(items.size());
    PLAIT_CHECK(items.size() == value.size(), "expected {} items, but got {}", value.size(),
                items.size());
    for (size_t i = 0; i < items.size(); ++i) decode(items[i], value[i]);
  } else {
    each_field(value, [&](const std::string& name, auto& field) {
      if (name != "part" || saved.contains(name)) decode(saved.at(name), field);
    });
  }
}

template <typename Attributes>
std::unique_ptr<Op> restore(const Checkpoint& saved, const Operands& given) {
  Attributes attributes{};
  decode(saved, attributes);
  return KernelRule::make_op({Attributes::kName, &attributes}, given);
}

struct Codec {
  Checkpoint (*describe)(const void* attributes);
  std::unique_ptr<Op> (*restore)(const Checkpoint& saved, const Operands& given);
  RandomStream (*stream)(const void* attributes);
};

template <typename Attributes>
RandomStream stream_of(const void* attributes) {
  Attributes values = *static_cast<const Attributes*>(attributes);
  if constexpr (requires { values.stream; }) return values.stream;
  if constexpr (requires { values.random_stream(); }) {
    if (const RandomStream* stream = values.random_stream()) return *stream;
  }
  return {};
}

template <typename... Attributes>
std::unordered_map<std::string_view, Codec> codecs_of() {
  return {
      {Attributes::kName,
       {[](const void* attributes) { return encode(*static_cast<const Attributes*>(attributes)); },
        restore<Attributes>, stream_of<Attributes>}}...};
}

const Codec& codec(std::string_view name) {
  static const auto& codecs = *new auto(
      codecs_of<AttentionAttributes, AttentionBackwardAttributes, ConvolutionAttributes,
                ConvolutionDataGradientAttributes, ConvolutionWeightGradientAttributes,
                ArangeAttributes, CtcAttributes, BagSumAttributes, FlipAttributes,
                GridSampleAttributes, GridSampleBackwardAttributes, GatherAttributes,
                ScatterAttributes, NonzeroAttributes, CatAttributes, MatmulAttributes,
                NllLossAttributes, NllLossBackwardAttributes, BatchNormStatisticsAttributes,
                BatchNormAttributes, BatchNormGradientSumsAttributes,
                BatchNormInputGradientAttributes, PadAttributes, TriangleAttributes,
                PoissonAttributes, MaxPoolAttributes, MaxPoolBackwardAttributes, AvgPoolAttributes,
                AvgPoolBackwardAttributes, UniformAttributes, NormalAttributes, BernoulliAttributes,
                RandomIntegerAttributes, PermutationAttributes, RecurrentLayerAttributes,
                RecurrentLayerBackwardAttributes, ExtremeAttributes, RequireAttributes,
                ResampleAttributes, LayerNormAttributes, LayerNormBackwardAttributes,
                GroupNormAttributes, GroupNormBackwardAttributes, ScanAttributes,
                RecurrenceAttributes, RunningExtremeAttributes, ScatterRowsAttributes,
                SearchSortedAttributes, RunNumbersAttributes, SoftmaxAttributes,
                SoftmaxBackwardAttributes, SortAttributes, UnscaleAttributes>());
  const auto found = codecs.find(name);
  PLAIT_CHECK(found != codecs.end(), "expected a kernel that graphs know, but got '{}'", name);
  return found->second;
}

}  // namespace

Checkpoint describe_attributes(const KernelUse& use) {
  return codec(use.name).describe(use.attributes);
}

RandomStream random_stream_of(const KernelUse& use) {
  return codec(use.name).stream(use.attributes);
}

std::unique_ptr<Op> restore_op(std::string_view name, const Checkpoint& attributes,
                               const Operands& given) {
  return codec(name).restore(attributes, given);
}

std::string to_text(const Checkpoint& attributes) {
  if (attributes.is<bool>()) return attributes.as<bool>() ? "true" : "false";
  if (attributes.is<int64_t>()) return std::to_string(attributes.as<int64_t>());
  if (attributes.is<double>()) return fmt::format("{}", attributes.as<double>());
  if (attributes.is<std::string>()) return "'" + attributes.as<std::string>() + "'";
  if (attributes.is<Checkpoint::None>()) return "none";
  std::string text;
  const auto add = [&](const std::string& label, const Checkpoint& value) {
    const std::string own = to_text(value);
    text +=
        (text.empty() ? "" : ", ") + label + (value.is<Checkpoint::Dict>() ? "(" + own + ")" : own);
  };
  if (attributes.is<Checkpoint::List>()) {
    for (const Checkpoint& item : attributes.items()) add("", item);
    return "[" + text + "]";
  }
  for (const auto& [key, value] : attributes.entries())
    add(std::get<std::string>(key) + "=", value);
  return text;
}

}  // namespace plait::graph
