#include "vision/resample.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace plait::vision {
namespace {

struct Filter {
  double radius;
  double (*weight)(double distance);
};

double sinc(double x) {
  return x == 0 ? 1 : std::sin(x * std::numbers::pi) / (x * std::numbers::pi);
}

double box(double x) { return x > -0.5 && x <= 0.5 ? 1 : 0; }

double triangle(double x) { return std::max(1 - std::abs(x), 0.0); }

double hamming(double x) {
  if (x == 0) return 1;
  // Pillow's constants have single precision.
  return std::abs(x) < 1 ? sinc(x) * (0.54F + 0.46F * std::cos(x * std::numbers::pi)) : 0;
}

/// Keys's cubic with a = -1/2.
double cubic(double x) {
  x = std::abs(x);
  if (x < 1) return (1.5 * x - 2.5) * x * x + 1;
  return x < 2 ? (((x - 5) * x + 8) * x - 4) * -0.5 : 0;
}

double lanczos(double x) { return x >= -3 && x < 3 ? sinc(x) * sinc(x / 3) : 0; }

Filter filter_for(Interpolation interpolation) {
  switch (interpolation) {
    case Interpolation::Box:
      return {0.5, box};
    case Interpolation::Hamming:
      return {1, hamming};
    case Interpolation::Bicubic:
      return {2, cubic};
    case Interpolation::Lanczos:
      return {3, lanczos};
    default:
      return {1, triangle};
  }
}

Taps nearest_taps(int64_t before, double scale, Span wanted) {
  Taps taps{{}, std::vector<int32_t>(wanted.count, 1 << kWeightBits)};
  // Pillow sums the steps, and where a centre lies between two pixels, that rounding decides.
  double center = scale / 2;
  for (int64_t line = 0; line < wanted.end(); ++line, center += scale) {
    if (line < wanted.first) continue;
    taps.sources.push_back({std::min(static_cast<int64_t>(center), before - 1), 1});
  }
  return taps;
}

}  // namespace

Taps make_taps(int64_t before, int64_t after, Span wanted, Interpolation interpolation) {
  const double scale = static_cast<double>(before) / static_cast<double>(after);
  if (interpolation == Interpolation::Nearest) return nearest_taps(before, scale, wanted);
  const Filter filter = filter_for(interpolation);
  // Shrinking stretches the filter, so that every source pixel counts.
  const double stretch = std::max(scale, 1.0);
  const double radius = filter.radius * stretch;
  const double step = 1 / stretch;
  const auto boundary = [&](double position) {
    return std::clamp(static_cast<int64_t>(position + 0.5), int64_t{0}, before);  // NOLINT
  };
  Taps taps;
  taps.sources.reserve(wanted.count);
  std::vector<double> weights;
  for (int64_t line = wanted.first; line < wanted.end(); ++line) {
    const double center = (static_cast<double>(line) + 0.5) * scale;
    const int64_t first = boundary(center - radius);
    const int64_t end = boundary(center + radius);
    weights.clear();
    double total = 0;
    for (int64_t source = first; source < end; ++source) {
      total +=
          weights.emplace_back(filter.weight((static_cast<double>(source) - center + 0.5) * step));
    }
    for (const double weight : weights) {
      const double fixed = total == 0 ? 0 : weight / total * (1 << kWeightBits);
      taps.weights.push_back(static_cast<int32_t>(fixed + std::copysign(0.5, fixed)));
    }
    taps.sources.push_back({first, end - first});
  }
  return taps;
}

Span reach(const Taps& taps) {
  const int64_t first = taps.sources.front().first;
  return {first, taps.sources.back().end() - first};
}

Pixels resample_rows(const Pixels& source, const Taps& taps, Box part) {
  Pixels result(part);
  const int64_t top = source.box.rows.first;
  filter_rows(taps, source.at(top, part.columns.first), top, source.stride, part.columns.count,
              result.data, result.stride);
  return result;
}

// Neighbours in a row have different weights, and so fill a vector badly. A strip of rows is
// therefore transposed within the cache, filtered as rows, and transposed back.
Pixels resample_columns(const Pixels& source, const Taps& taps, Box part) {
  Pixels result(part);
  const Span columns = reach(taps);
  const Pixels before({columns, {0, kPixelBlock}});
  const Pixels after({part.columns, {0, kPixelBlock}});
  for (int64_t y = part.rows.first; y < part.rows.end(); y += kPixelBlock) {
    const int64_t rows = std::min(kPixelBlock, part.rows.end() - y);
    transpose(source.at(y, columns.first), source.stride, {rows, columns.count}, before.data,
              before.stride);
    filter_rows(taps, before.data, columns.first, before.stride, rows, after.data, after.stride);
    transpose(after.data, after.stride, {part.columns.count, rows}, result.row(y), result.stride);
  }
  return result;
}

}  // namespace plait::vision
