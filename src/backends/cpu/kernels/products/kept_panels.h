#pragma once

#include "backends/cpu/kernels/products/gemm_tiles.h"
#include "core/kept_form.h"

namespace plait::cpu {

/// `b` packed whole, if a graph keeps that from run to run. Otherwise null, since a single product
/// is faster when it packs each block just before using it.
KeptForm::Pointer kept_panels(const Gemm& problem, const TileRoutines& routines);

}  // namespace plait::cpu
