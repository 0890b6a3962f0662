// Algorithms 3.5 and 3.6 of Nocedal and Wright's "Numerical Optimization", as one loop.

#include "optim/line_search.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>

namespace plait::optim {
namespace {

/// The shares of the origin's slope that the loss must fall by, and that may remain.
constexpr double kLeastDecrease = 1e-4;
constexpr double kMostSlope = 0.9;
/// The share of a bracket at each end in which no step is tried, so that the bracket shrinks.
constexpr double kMargin = 0.1;
constexpr double kMostGrowth = 10;
constexpr int64_t kMostTrials = 25;

/// The minimum of the cubic through two points (the book's 3.59), within bounds. It is their middle
/// if the cubic has none.
double interpolate(const LinePoint& a, const LinePoint& b, double least, double most) {
  const double width = b.step - a.step;
  const double bend = a.slope + b.slope - 3 * (b.loss - a.loss) / width;
  const double root = std::copysign(std::sqrt(bend * bend - a.slope * b.slope), width);
  const double step = b.step - width * (b.slope + root - bend) / (b.slope - a.slope + 2 * root);
  return std::isnan(step) ? (least + most) / 2 : std::min(std::max(step, least), most);
}

}  // namespace

LinePoint search_strong_wolfe(const LinePoint& origin, double first_step, SearchLimits limits,
                              FunctionRef<LinePoint(double step)> evaluate) {
  LinePoint best = origin;
  // Once there is one, a point that meets the conditions lies between it and the best.
  std::optional<LinePoint> fence;
  double step = first_step;
  for (int64_t count = 0; count < kMostTrials; ++count) {
    if (count >= limits.evaluations && best.step != 0) break;
    LinePoint trial = evaluate(step);
    const bool is_finite = std::isfinite(trial.loss) && std::isfinite(trial.slope);
    const bool falls =
        is_finite && trial.loss <= origin.loss + kLeastDecrease * step * origin.slope;
    if (falls && trial.loss <= best.loss && std::abs(trial.slope) <= -kMostSlope * origin.slope) {
      return trial;
    }
    if (!falls || trial.loss >= best.loss) {
      fence = std::move(trial);
    } else {
      const LinePoint before = std::exchange(best, std::move(trial));
      if (best.slope * (best.step - before.step) >= 0) fence = before;
      if (!fence) {
        step = interpolate(before, best, step + kMargin * (step - before.step), kMostGrowth * step);
        continue;
      }
    }
    const double left = std::min(best.step, fence->step);
    const double width = std::abs(best.step - fence->step);
    if (width <= limits.resolution) break;
    step = interpolate(best, *fence, left + kMargin * width, left + (1 - kMargin) * width);
  }
  return best;
}

}  // namespace plait::optim
