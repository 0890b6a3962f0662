#pragma once

#include "core/interceptor.h"

namespace plait {

/// Runs the op's decomposition in its place, so that every interceptor sees the parts. It gives
/// nothing if the op has none.
TensorList run_decomposed(const OpCall& call);
/// The same, but throws if the op has none.
TensorList require_decomposed(const OpCall& call);

/// Copies the results into the destinations, if there are any, and then gives those.
TensorList deliver(TensorList results, TensorSpan destinations);

/// `values` as a kernel would have given them: with the specs' strides and dtypes, each in memory
/// that neither an input nor another result has.
TensorList conformed(TensorList values, const ResultSpecs& specs, TensorSpan inputs);

/// Until the end of the scope, this thread runs decompositions in place of kernels wherever an op
/// has one. Tests use it to hold each kernel against its twin.
class PreferDecompositions final : Interceptor {
  bool claims(const OpCall& call) const override;
  TensorList intercept(OpCall& call) override;

  Pushed pushed_{*this};
};

}  // namespace plait
