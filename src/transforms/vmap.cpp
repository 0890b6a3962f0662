// How tensors enter and leave a vmap.

#include <algorithm>
#include <utility>

#include "plait/generator.h"
#include "plait/ops/join.h"
#include "plait/ops/views.h"
#include "transforms/batching.h"

namespace plait::func {
namespace {

/// One entry for each of `count` tensors.
SampleDims for_each(std::string_view name, SampleDims dims, size_t count) {
  if (dims.size() == 1) dims.resize(count, dims[0]);
  PLAIT_CHECK_AS(ValueError, dims.size() == count,
                 "vmap: expected {} to have one entry, or one for each of {} tensors, but got {}",
                 name, count, dims.size());
  return dims;
}

int64_t sample_count(const Tensors& inputs, const SampleDims& dims) {
  std::optional<int64_t> count;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!dims[i]) continue;
    const int64_t rank = inputs[i].dim();
    PLAIT_CHECK_AS(ValueError, -rank <= *dims[i] && *dims[i] < rank,
                   "vmap: expected an in_dim in [{}, {}) for a tensor of shape {}, but got {}",
                   -rank, rank, inputs[i].shape(), *dims[i]);
    const int64_t own = inputs[i].size(*dims[i]);
    PLAIT_CHECK_AS(ValueError, own == count.value_or(own),
                   "vmap: expected all tensors to have the same size in the mapped dimension, but "
                   "got {} and {}",
                   count.value_or(own), own);
    count = own;
  }
  PLAIT_CHECK_AS(ValueError, count, "vmap: expected at least one tensor to map over, but got none");
  return *count;
}

/// The values and then the `aux`, with their samples first. `dims` gets their out_dims.
Results run_chunk(const Function& function, Tensors inputs, const SampleDims& in_dims, int64_t size,
                  const VmapOptions& options, SampleDims& dims) {
  Batching level(size, options.randomness);
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (in_dims[i]) inputs[i] = level.batched(inputs[i]);
  }
  Results results = function(inputs);
  dims = for_each("out_dims", options.out_dims, results.values.size() + results.aux.size());
  size_t place = 0;
  for (Tensors* tensors : {&results.values, &results.aux}) {
    for (Tensor& tensor : *tensors) {
      PLAIT_CHECK_AS(ValueError, dims[place] || !level.is_batched(tensor),
                     "vmap: result {} differs between the samples, so its out_dim cannot be None",
                     place);
      if (dims[place++]) tensor = level.samples(tensor);
    }
  }
  return results;
}

}  // namespace

Results run_batched(const Function& function, const Tensors& inputs, const VmapOptions& options) {
  const SampleDims in_dims = for_each("in_dims", options.in_dims, inputs.size());
  const int64_t count = sample_count(inputs, in_dims);
  const int64_t most = options.chunk_size.value_or(std::max<int64_t>(count, 1));
  PLAIT_CHECK_AS(ValueError, most > 0, "vmap: expected a positive chunk_size, but got {}", most);
  const bool repeats_draws = most < count && options.randomness == Randomness::Same;
  const Tensor state = repeats_draws ? default_generator().get_state() : Tensor();

  SampleDims out_dims;
  std::vector<Results> chunks;
  for (int64_t start = 0; start < std::max<int64_t>(count, 1); start += most) {
    const int64_t size = std::min(most, count - start);
    Tensors part = inputs;
    for (size_t i = 0; i < part.size(); ++i) {
      if (in_dims[i]) part[i] = movedim(part[i], *in_dims[i], 0);
      if (in_dims[i] && size < count) part[i] = part[i].narrow(0, start, size);
    }
    if (repeats_draws) default_generator().set_state(state);
    chunks.push_back(run_chunk(function, std::move(part), in_dims, size, options, out_dims));
  }

  Results results = chunks[0];
  size_t place = 0;
  for (Tensors Results::*kind : {&Results::values, &Results::aux}) {
    for (size_t i = 0; i < (results.*kind).size(); ++i) {
      const std::optional<int64_t> dim = out_dims.at(place++);
      if (!dim) continue;
      Tensors parts;
      for (const Results& chunk : chunks) parts.push_back((chunk.*kind).at(i));
      const Tensor whole = parts.size() == 1 ? parts[0] : cat(parts, 0);
      const int64_t target = wrap_dim("vmap", *dim, whole.dim());
      (results.*kind)[i] = target == 0 ? whole : movedim(whole, 0, target);
    }
  }
  return results;
}

Function vmap(Function function, VmapOptions options) {
  return [function = std::move(function), options = std::move(options)](const Tensors& inputs) {
    return run_batched(function, inputs, options);
  };
}

}  // namespace plait::func
