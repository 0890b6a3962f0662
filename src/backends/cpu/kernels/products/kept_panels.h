#pragma once

#include "backends/cpu/kernels/products/gemm_tiles.h"
#include "core/kept_form.h"

namespace plait::cpu {

/// The panels are the same for any number of rows.
struct Packing final : KeptForm::Recipe {
  explicit Packing(const Gemm& problem)
      : key{static_cast<int64_t>(problem.dtype), problem.k, problem.n,
            int64_t{problem.b.transposed}} {}

  bool is_like(const Recipe& other) const override {
    const auto* packing = dynamic_cast<const Packing*>(&other);
    return packing != nullptr && packing->key == key;
  }

  Dims key;
};

/// `b` packed whole, if a graph keeps that from run to run. Otherwise null, since a single product
/// is faster when it packs each block just before using it.
KeptForm::Pointer kept_panels(const Gemm& problem, const TileRoutines& routines);

}  // namespace plait::cpu
