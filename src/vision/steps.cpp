#include "vision/steps.h"

#include <algorithm>
#include <bit>
#include <vector>

#include "vision/kernels.h"
#include "vision/resample.h"

namespace plait::vision {
namespace {

Span& along(Axis axis, Box& box) { return axis == Axis::Rows ? box.rows : box.columns; }

constexpr int64_t kFill = -1;

/// The line of `length` that shows at `line`, which may lie outside of them.
int64_t padded_line(int64_t line, int64_t length, PaddingMode mode) {
  if (line >= 0 && line < length) return line;
  if (mode == PaddingMode::Constant) return kFill;
  if (mode == PaddingMode::Edge || length == 1) return line < 0 ? 0 : length - 1;
  const int64_t repeats_edge = mode == PaddingMode::Symmetric ? 1 : 0;
  const int64_t period = 2 * (length - 1 + repeats_edge);
  const int64_t phase = (line % period + period) % period;
  return phase < length ? phase : period - repeats_edge - phase;
}

class WindowStep final : public Step {
 public:
  WindowStep(Size source, Box window, const Pad& outside)
      : source_(source), window_(window), outside_(outside) {}

  Box prepare(Box part) override {
    part.rows.first += window_.rows.first;
    part.columns.first += window_.columns.first;
    const auto is_within = [](Span span, int64_t length) {
      return span.first >= 0 && span.end() <= length;
    };
    if (is_within(part.rows, source_.height) && is_within(part.columns, source_.width)) return part;
    return {look_up(part.rows, source_.height, rows_),
            look_up(part.columns, source_.width, columns_)};
  }

  Pixels run(const Pixels& source, Box part) const override {
    if (rows_.empty()) {
      Pixels view = source;
      view.box = part;
      return view;
    }
    const auto [red, green, blue] = outside_.fill;
    const auto fill = std::bit_cast<Pixel>(std::array<uint8_t, 4>{red, green, blue, 255});
    Pixels result(part);
    Pixel* row = result.data;
    for (const int64_t y : rows_) {
      std::ranges::transform(columns_, row, [&](int64_t x) {
        return y == kFill || x == kFill ? fill : *source.at(y, x);
      });
      row += result.stride;
    }
    return result;
  }

 private:
  /// Lists the source of each line of `span`, and returns a span that has them all.
  Span look_up(Span span, int64_t length, std::vector<int64_t>& sources) const {
    int64_t first = length - 1;
    int64_t last = 0;
    for (int64_t line = span.first; line < span.end(); ++line) {
      const int64_t source = sources.emplace_back(padded_line(line, length, outside_.mode));
      if (source == kFill) continue;
      first = std::min(first, source);
      last = std::max(last, source);
    }
    return first <= last ? Span{first, last - first + 1} : Span{0, 1};
  }

  Size source_;
  Box window_;
  Pad outside_;
  /// Both are empty if the part lies within the source.
  std::vector<int64_t> rows_;
  std::vector<int64_t> columns_;
};

class FlipStep final : public Step {
 public:
  FlipStep(Axis axis, int64_t length) : axis_(axis), length_(length) {}

  Box prepare(Box part) override {
    Span& span = along(axis_, part);
    span.first = length_ - span.end();
    return part;
  }

  Pixels run(const Pixels& source, Box part) const override {
    Pixels result(part);
    for (int64_t y = part.rows.first; y < part.rows.end(); ++y) {
      if (axis_ == Axis::Rows) {
        std::copy_n(source.row(length_ - 1 - y), part.columns.count, result.row(y));
      } else {
        reverse(source.row(y), part.columns.count, result.row(y));
      }
    }
    return result;
  }

 private:
  Axis axis_;
  int64_t length_;
};

class ResizeStep final : public Step {
 public:
  ResizeStep(Axis axis, int64_t before, int64_t after, Interpolation interpolation)
      : axis_(axis), before_(before), after_(after), interpolation_(interpolation) {}

  Box prepare(Box part) override {
    Span& span = along(axis_, part);
    taps_ = make_taps(before_, after_, span, interpolation_);
    span = reach(taps_);
    return part;
  }

  Pixels run(const Pixels& source, Box part) const override {
    return (axis_ == Axis::Rows ? resample_rows : resample_columns)(source, taps_, part);
  }

 private:
  Axis axis_;
  int64_t before_;
  int64_t after_;
  Interpolation interpolation_;
  Taps taps_;
};

class TransposeStep final : public Step {
 public:
  Box prepare(Box part) override { return {part.columns, part.rows}; }

  Pixels run(const Pixels& source, Box part) const override {
    Pixels result(part);
    transpose(source.data, source.stride, source.box.size(), result.data, result.stride);
    return result;
  }
};

}  // namespace

std::unique_ptr<Step> window_step(Size source, Box window, const Pad& outside) {
  return std::make_unique<WindowStep>(source, window, outside);
}

std::unique_ptr<Step> flip_step(Axis axis, int64_t length) {
  return std::make_unique<FlipStep>(axis, length);
}

std::unique_ptr<Step> resize_step(Axis axis, int64_t before, int64_t after,
                                  Interpolation interpolation) {
  return std::make_unique<ResizeStep>(axis, before, after, interpolation);
}

std::unique_ptr<Step> transpose_step() { return std::make_unique<TransposeStep>(); }

}  // namespace plait::vision
