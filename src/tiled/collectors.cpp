#include "tiled/collectors.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "plait/ops/creation.h"
#include "plait/ops/pointwise.h"
#include "plait/ops/reduction.h"
#include "plait/ops/statistics.h"

namespace plait::tiled {
namespace {

using distributed::Box;
using distributed::Piece;
using distributed::Range;
using distributed::whole_box;

/// A tensor that is made when its first part is asked for, since only a piece tells its device.
class Store {
 public:
  explicit Store(const Dims& shape, double start = 0) : all_{{}, whole_box(shape)}, start_(start) {}

  Tensor at(const Box& box, const Piece& piece, DType dtype = DType::Float64) {
    if (!all_.values.defined()) {
      all_.values = full(shape_of(all_.box), start_, {dtype, piece.values.device()});
    }
    return all_.at(box);
  }
  const Tensor& values() const { return all_.values; }

 private:
  Piece all_;
  double start_;
};

/// Where a piece goes in a reduction to `shape`.
struct Reduced {
  Reduced(const Dims& shape, const Piece& piece) : box(piece.box) {
    for (int64_t d = 0; d < shape.rank(); ++d) {
      if (shape[d] != 1) continue;
      dims.push_back(d);
      count *= box[d].size();
      is_first = is_first && box[d].begin == 0;
      box[d] = {0, 1};
    }
  }

  Box box;
  Dims dims;
  int64_t count = 1;
  bool is_first = true;
};

class Values final : public Collector {
 public:
  explicit Values(const Dims& shape) : values_(shape) {}

  void take(const Piece& piece) override {
    values_.at(piece.box, piece, piece.values.dtype()).copy_(piece.values);
  }
  TensorList results() const override { return {values_.values()}; }

 private:
  Store values_;
};

class Totals final : public Collector {
 public:
  Totals(const Dims& shape, Reducer reducer) : shape_(shape), reducer_(reducer), totals_(shape) {}

  void take(const Piece& piece) override {
    const Reduced place(shape_, piece);
    const Tensor& values = piece.values;
    const DType wide = values.is_floating_point() ? DType::Float64 : values.dtype();
    const Tensor total = totals_.at(place.box, piece, wide);
    const auto join = [&](const Tensor& own, const auto& combine) {
      total.copy_(place.is_first ? own : combine(total, own));
    };
    using Operand = const Tensor&;
    switch (reducer_) {
      case Reducer::Product:
        return join(prod(values, place.dims, true, wide), std::multiplies());
      case Reducer::Min:
        return join(amin(values, place.dims, true),
                    [](Operand a, Operand b) { return minimum(a, b); });
      case Reducer::Max:
        return join(amax(values, place.dims, true),
                    [](Operand a, Operand b) { return maximum(a, b); });
      default:
        return join(sum(values, place.dims, true, wide), std::plus());
    }
  }
  TensorList results() const override { return {totals_.values()}; }

 private:
  Dims shape_;
  Reducer reducer_;
  Store totals_;
};

/// Pieces are joined by their own means and variances, since a sum of squares would cancel.
class Moments final : public Collector {
 public:
  explicit Moments(const Dims& shape)
      : shape_(shape), counts_(shape), means_(shape), variances_(shape) {}

  void take(const Piece& piece) override {
    const Reduced place(shape_, piece);
    const auto [own_variance, own_mean] = var_mean(piece.values, place.dims, 0, true);
    const Tensor mean = means_.at(place.box, piece);
    const Tensor variance = variances_.at(place.box, piece);
    const Tensor share = place.count / counts_.at(place.box, piece).add_(place.count);
    const Tensor shift = own_mean - mean;
    variance.copy_((1 - share) * (variance + share * shift * shift) + share * own_variance);
    mean.add_(share * shift);
  }
  TensorList results() const override { return {means_.values(), variances_.values()}; }

 private:
  Dims shape_;
  Store counts_;
  Store means_;
  Store variances_;
};

class Windows final : public Collector {
 public:
  Windows(const Dims& shape, const PoolAxes& axes, const std::optional<AvgPoolAttributes>& average)
      : shape_(shape),
        axes_(axes),
        average_(average),
        pooled_(shape, average ? 0 : -std::numeric_limits<double>::infinity()) {}

  void take(const Piece& piece) override { visit(piece, 2, piece.box, piece.box, 1); }
  TensorList results() const override { return {pooled_.values()}; }

 private:
  /// `read` and `place` are settled before `dim`, where a window counts `taps` elements.
  void visit(const Piece& piece, int64_t dim, Box read, Box place, int64_t taps) {
    if (dim == shape_.rank()) return add(piece, read, place, taps);
    const PoolAxis& axis = *(axes_.end() - shape_.rank() + dim);
    for (int64_t index = 0; index < axis.output; ++index) {
      const PoolWindow window = axis.window(index);
      read[dim] = piece.box[dim] & Range{window.start, window.start + window.taps};
      place[dim] = {index, index + 1};
      if (read[dim].empty()) continue;
      visit(piece, dim + 1, read, place, average_ ? taps * average_->counted_taps(window) : 1);
    }
  }

  void add(const Piece& piece, const Box& read, const Box& place, int64_t taps) {
    Dims dims;
    for (int64_t dim = 2; dim < shape_.rank(); ++dim) dims.push_back(dim);
    const Tensor pooled = pooled_.at(place, piece);
    if (average_) {
      pooled.add_(sum(piece.at(read), dims, true, DType::Float64) /
                  average_->divisor_override.value_or(taps));
    } else {
      pooled.copy_(maximum(pooled, amax(piece.at(read), dims, true)));
    }
  }

  Dims shape_;
  PoolAxes axes_;
  std::optional<AvgPoolAttributes> average_;
  Store pooled_;
};

}  // namespace

MakeCollector collect_values(const Dims& shape) {
  return [=] { return std::make_unique<Values>(shape); };
}

MakeCollector collect_totals(const Dims& shape, Reducer reducer) {
  return [=] { return std::make_unique<Totals>(shape, reducer); };
}

MakeCollector collect_moments(const Dims& shape) {
  return [=] { return std::make_unique<Moments>(shape); };
}

MakeCollector collect_windows(const Dims& shape, const PoolAxes& axes,
                              const std::optional<AvgPoolAttributes>& average) {
  return [=] { return std::make_unique<Windows>(shape, axes, average); };
}

}  // namespace plait::tiled
