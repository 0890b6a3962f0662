// A rank convolves its own tile, as if zeros lay around it, while the halos travel. Then it
// computes the few outputs again that read a halo. So the tile is never copied to make room for
// them.

#include <algorithm>
#include <array>
#include <optional>
#include <utility>

#include "distributed/spatial/fetch.h"
#include "distributed/spatial/local.h"
#include "distributed/spatial/rules.h"
#include "distributed/spatial/window.h"
#include "ops/attributes/convolution.h"
#include "plait/ops/reduction.h"

namespace plait::distributed {
namespace {

/// Takes in the inputs after `read` that a stride skips, if `held` has them. Leaving them out would
/// cost a copy.
Range with_skipped(Range read, Range held, int64_t stride) {
  return Range{read.begin, read.end + stride - 1} & held;
}

/// With the first inputs, which are images, in boxes that have all channels.
Call with_whole_channels(Call call, size_t images) {
  for (size_t i = 0; i < images; ++i) {
    const Tiling tiling = call.keeping_whole(i, DimSet(call.op.name(), 1, 2)).boxed();
    call.inputs[i] = retiled(call.op.name(), call.inputs[i], tiling);
  }
  return call;
}

/// A convolution, or with `kIsTransposed` the gradient of its input.
template <typename Attributes, bool kIsTransposed>
class ImagePass {
 public:
  explicit ImagePass(const Call& call)
      : call_(call),
        whole_(attributes_of<Attributes>(call.op).geometry),
        source_(call.inputs[0]),
        result_(tiling_of_result(source_.tiling, call.results[0].layout.shape)) {
    for (size_t i = 1; i < call.inputs.size(); ++i) weights_.push_back(call.whole(i));
  }

  Results run() const {
    const Tiling needed = needed_for(result_, source_.tiling.shape,
                                     [this](int64_t dim, Range part) { return reads(dim, part); });
    Fetch fetch(call_.op.name(), source_, needed);
    const Box tile = result_.own_box();
    const Box interior = interior_of(tile);
    const std::optional<Box> own = usable_part(needed.own_box(), tile);
    if (!own || is_empty(interior)) {
      return {{compute({fetch.assemble(needed.own_box()), needed.own_box()}, tile), result_}};
    }
    const Piece result{compute({fetch.own().at(*own), *own}, tile), tile};
    fetch.arrived();
    Box rest = tile;
    for (const Cut& cut : result_.cuts) {
      const int64_t dim = cut.dim;
      for (const Range side :
           {Range{tile[dim].begin, interior[dim].begin}, Range{interior[dim].end, tile[dim].end}}) {
        if (side.empty()) continue;
        Box border = rest;
        border[dim] = side;
        const Box read = reads(border);
        result.at(border).copy_(compute({fetch.assemble(read), read}, border));
      }
      rest[dim] = interior[dim];
    }
    return {{result.values, result_}};
  }

 private:
  Range reads(int64_t dim, Range part) const {
    return kIsTransposed ? read_by_transpose(whole_, dim, part)
                         : window_of(whole_, dim).inputs_of(part);
  }

  Box reads(const Box& part) const {
    Box read = whole_box(source_.tiling.shape);
    for (const Cut& cut : result_.cuts) {
      read[cut.dim] = cut.dim < 2 ? part[cut.dim] : reads(cut.dim, part[cut.dim]);
    }
    return read;
  }

  /// The results that read only this rank's tile.
  Box interior_of(Box tile) const {
    const Box held = source_.tiling.own_box();
    for (const Cut& cut : result_.cuts) {
      if (cut.dim < 2) continue;
      Range& part = tile[cut.dim];
      while (!part.empty() && !held[cut.dim].contains(reads(cut.dim, part))) {
        if (reads(cut.dim, part).begin < held[cut.dim].begin) {
          ++part.begin;
        } else {
          --part.end;
        }
      }
    }
    return tile;
  }

  ConvolutionGeometry geometry(const Box& source, const Box& result) const {
    return kIsTransposed ? between(whole_, result, source) : between(whole_, source, result);
  }

  /// What this rank has of `needed`, if padding of a usual width can stand in for the rest.
  std::optional<Box> usable_part(const Box& needed, const Box& tile) const {
    const Box held = source_.tiling.own_box();
    Box own = overlap(needed, held);
    if (is_empty(own) || own[0] != needed[0]) return std::nullopt;
    for (size_t d = 0; d < whole_.rank(); ++d) {
      const bool is_cut = result_.cut_of(static_cast<int64_t>(d) + 2) != nullptr;
      if (!is_cut && own[d + 2] != needed[d + 2]) return std::nullopt;
      if (!kIsTransposed) own[d + 2] = with_skipped(own[d + 2], held[d + 2], whole_.stride[d]);
    }
    const ConvolutionGeometry local = geometry(own, tile);
    for (size_t d = 0; d < whole_.rank(); ++d) {
      const int64_t most =
          std::max({whole_.span(d) - 1, whole_.padding[d], whole_.padding_after(d)});
      if (local.padding[d] < 0 || local.padding[d] > most || local.padding_after(d) > most ||
          local.padding_after(d) < std::min(whole_.padding_after(d), 1 - whole_.stride[d])) {
        return std::nullopt;
      }
    }
    return own;
  }

  Tensor compute(const Piece& source, const Box& part) const {
    TensorList inputs = {source.values};
    inputs.append(weights_.begin(), weights_.end());
    return run_local(with_attributes(call_.op, Attributes{geometry(source.box, part)}), inputs,
                     {for_tile(call_.results[0], shape_of(part))})[0];
  }

  const Call& call_;
  const ConvolutionGeometry& whole_;
  const Tiles& source_;
  Tiling result_;
  TensorList weights_;
};

/// The sum over all pieces of the input, each with the gradients of this rank that meet it.
Results weight_gradient(const Call& given) {
  const Call call = with_whole_channels(given, 2);
  const auto& whole = attributes_of<ConvolutionWeightGradientAttributes>(call.op);
  const Tiling& outputs = call.inputs[1].tiling;
  const Piece grad = call.inputs[1].piece();
  Fetch fetch(call.op.name(), call.inputs[0],
              needed_for(outputs, call.inputs[0].tiling.shape, [&](int64_t dim, Range part) {
                return window_of(whole.geometry, dim).inputs_of(part);
              }));
  std::vector<Tensor> sums(call.results.size());
  const auto add = [&](const Piece& input) {
    Box met = grad.box;
    Box read = input.box;
    met[0] = read[0] = met[0] & read[0];
    for (int64_t dim = 2; dim < grad.values.dim(); ++dim) {
      const Window window = window_of(whole.geometry, dim);
      if (read[dim].size() < whole.geometry.input_size[dim - 2] || outputs.cut_of(dim) != nullptr) {
        met[dim] = met[dim] & window.readers_of(read[dim]);
        read[dim] =
            with_skipped(window.inputs_of(met[dim]), read[dim], whole.geometry.stride[dim - 2]);
      }
    }
    if (is_empty(met) || is_empty(read)) return;
    const bool with_bias = whole.with_bias && met == grad.box && !sums[1].defined();
    const ConvolutionWeightGradientAttributes local{between(whole.geometry, read, met), with_bias,
                                                    whole.channels_last};
    const TensorList terms =
        run_local(with_attributes(call.op, local), std::array{input.at(read), grad.at(met)},
                  {call.results.begin(), call.results.begin() + (with_bias ? 2 : 1)});
    for (size_t i = 0; i < terms.size(); ++i) {
      sums[i] = sums[i].defined() ? sums[i].add_(terms[i]) : terms[i];
    }
  };
  add(fetch.own());
  std::ranges::for_each(fetch.arrived(), add);
  if (!sums[0].defined()) sums[0] = blank(call.results[0], grad.values).zero_();
  if (whole.with_bias && !sums[1].defined()) {
    Dims others = {0};
    for (int64_t dim = 2; dim < grad.values.dim(); ++dim) others.push_back(dim);
    sums[1] = sum(grad.values, others);
  }
  combine(call, sums, ReduceOp::Sum, outputs.axes());
  Results results;
  for (const Tensor& total : sums) results.push_back({total, {call.grid, total.shape()}});
  return results;
}

const RuleRegistration kRules[] = {
    {{ConvolutionAttributes::kName},
     [](const Call& call) {
       return ImagePass<ConvolutionAttributes, false>(with_whole_channels(call, 1)).run();
     }},
    {{ConvolutionDataGradientAttributes::kName},
     [](const Call& call) {
       return ImagePass<ConvolutionDataGradientAttributes, true>(with_whole_channels(call, 1))
           .run();
     }},
    {{ConvolutionWeightGradientAttributes::kName}, weight_gradient},
};

}  // namespace
}  // namespace plait::distributed
