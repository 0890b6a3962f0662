#include "plait/print.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <limits>
#include <mutex>
#include <ostream>
#include <vector>

#include "core/check.h"
#include "core/dispatch.h"
#include "core/float8.h"
#include "core/host.h"
#include "core/interceptor.h"
#include "core/node.h"
#include "core/split.h"
#include "ops/transform_rules.h"

namespace plait {
namespace {

std::mutex options_mutex;
PrintOptions shared_options;

/// No double has a digit other than zero beyond this place.
constexpr int64_t kMaxPrecision = 1074;

void check_options(const PrintOptions& options) {
  PLAIT_CHECK_AS(ValueError, options.precision >= 0 && options.precision <= kMaxPrecision,
                 "set_printoptions: expected a precision from 0 to {}, but got {}", kMaxPrecision,
                 options.precision);
  PLAIT_CHECK_AS(ValueError, options.edgeitems >= 0 && options.linewidth >= 0,
                 "set_printoptions: expected non-negative edgeitems and linewidth, but got {} "
                 "and {}",
                 options.edgeitems, options.linewidth);
}

/// Spells the values of one tensor in one notation, padded to one width.
class Notation {
 public:
  Notation(const std::vector<Scalar>& values, const PrintOptions& options)
      : precision_(static_cast<int>(options.precision)) {
    double smallest = std::numeric_limits<double>::infinity();
    double largest = 0;
    for (const Scalar value : values) {
      if (!value.is_floating_point() || !counts(value)) continue;
      const double magnitude = std::abs(value.as<double>());
      smallest = std::min(smallest, magnitude);
      largest = std::max(largest, magnitude);
      whole_ = whole_ && magnitude == std::floor(magnitude);
    }
    const bool spread = largest / smallest > 1e3 || largest > 1e8 || smallest < 1e-4;
    scientific_ = largest > 0 && options.sci_mode.value_or(spread);
    for (const Scalar value : values) {
      if (counts(value)) width_ = std::max(width_, spell(value).size());
    }
  }

  size_t width() const { return width_; }

  /// As the second part of a complex number: with a sign, and not padded.
  void append_imaginary(std::string& text, Scalar value) const {
    const std::string spelled = spell(value);
    text.append(spelled[0] == '-' ? "" : "+").append(spelled).append("j");
  }

  void append(std::string& text, Scalar value) const {
    const std::string spelled = spell(value);
    text.append(width_ - std::min(width_, spelled.size()), ' ');
    text += spelled;
  }

 private:
  /// Among floats, zeros, infinities and NaNs have no say in the notation or the width.
  static bool counts(Scalar value) {
    return !value.is_floating_point() ||
           (std::isfinite(value.as<double>()) && value.as<double>() != 0);
  }

  std::string spell(Scalar value) const {
    if (!value.is_floating_point()) return to_string(value);
    const auto real = value.as<double>();
    if (std::isnan(real)) return "nan";
    if (std::isinf(real)) return real > 0 ? "inf" : "-inf";
    if (scientific_) return digits(real, std::chars_format::scientific, precision_);
    if (whole_) return digits(real, std::chars_format::fixed, 0) + ".";
    return digits(real, std::chars_format::fixed, precision_);
  }

  static std::string digits(double value, std::chars_format format, int precision) {
    // The sign, the point, and the digits before it.
    char buffer[3 + std::numeric_limits<double>::max_exponent10 + kMaxPrecision];
    return {buffer, std::to_chars(buffer, std::end(buffer), value, format, precision).ptr};
  }

  int precision_;
  bool whole_ = true;
  bool scientific_ = false;
  size_t width_ = 1;
};

/// The elements of a non-empty tensor that get printed, in row-major order.
class Excerpt {
 public:
  Excerpt(const Tensor& tensor, const PrintOptions& options)
      : tensor_(tensor.detach().to(Device())), edge_(options.edgeitems) {
    const bool abridged = static_cast<double>(tensor_.numel()) > options.threshold;
    for (const int64_t size : tensor_.shape()) {
      shown_.push_back(abridged && size - edge_ > edge_ ? 2 * edge_ : size);
    }
    values_.reserve(shown_.product());
    gather(0, static_cast<const std::byte*>(tensor_.data_ptr_briefly()));
  }

  const std::vector<Scalar>& values() const { return values_; }
  /// Empty for a real tensor.
  const std::vector<Scalar>& imaginary_parts() const { return imaginary_parts_; }
  const Dims& shown() const { return shown_; }
  /// The position among the shown ones at which the dots stand, if any were left out.
  std::optional<int64_t> gap(size_t dim) const {
    return shown_[dim] < tensor_.shape()[dim] ? std::optional(edge_) : std::nullopt;
  }

 private:
  void gather(size_t dim, const std::byte* first) {
    if (dim == shown_.size()) {
      values_.push_back(element(first));
      if (tensor_.is_complex())
        imaginary_parts_.push_back(element(first + itemsize(tensor_.dtype()) / 2));
      return;
    }
    host().check_interrupt();
    const int64_t step = tensor_.strides()[dim] * itemsize(tensor_.dtype());
    const int64_t left_out = tensor_.shape()[dim] - shown_[dim];
    for (int64_t i = 0; i < shown_[dim]; ++i) {
      gather(dim + 1, first + (i < edge_ ? i : i + left_out) * step);
    }
  }

  Scalar element(const std::byte* address) const {
    if (tensor_.dtype() == DType::Bool) return *address != std::byte{0};
    if (is_float8(tensor_.dtype()))
      return float8_value(static_cast<int>(*address), tensor_.dtype());
    return dispatch(real_dtype(tensor_.dtype()), [&]<typename T>() -> Scalar {
      using Number = std::conditional_t<std::is_class_v<T>, float, T>;
      return static_cast<Number>(*reinterpret_cast<const T*>(address));
    });
  }

  Tensor tensor_;
  int64_t edge_;
  Dims shown_;
  std::vector<Scalar> values_;
  std::vector<Scalar> imaginary_parts_;
};

/// Lays an excerpt out in nested brackets, each line under the first.
class Brackets {
 public:
  Brackets(const Tensor& tensor, const PrintOptions& options, std::string& text)
      : excerpt_(tensor, options),
        notation_(excerpt_.values(), options),
        linewidth_(options.linewidth),
        text_(text) {
    if (tensor.is_complex()) imaginary_.emplace(excerpt_.imaginary_parts(), options);
  }

  void append(size_t dim, size_t indent) {
    const Dims& shown = excerpt_.shown();
    if (dim == shown.size()) {
      notation_.append(text_, excerpt_.values()[next_]);
      if (imaginary_) imaginary_->append_imaginary(text_, excerpt_.imaginary_parts()[next_]);
      ++next_;
      return;
    }
    host().check_interrupt();
    const size_t below = shown.size() - dim - 1;
    const size_t width = notation_.width() + 2 + (imaginary_ ? imaginary_->width() + 1 : 0);
    const int64_t fitting =
        (linewidth_ - static_cast<int64_t>(indent)) / static_cast<int64_t>(width);
    const int64_t per_line = below == 0 ? std::max<int64_t>(fitting, 1) : 1;
    const std::optional<int64_t> gap = excerpt_.gap(dim);

    text_ += '[';
    for (int64_t i = 0; i < shown[dim] + (gap ? 1 : 0); ++i) {
      if (i % per_line != 0) {
        text_ += ", ";
      } else if (i > 0) {
        text_.append(",").append(std::max<size_t>(below, 1), '\n').append(indent + 1, ' ');
      }
      if (i == gap) {
        text_ += below == 0 && i > 0 ? " ..." : "...";
      } else {
        append(dim + 1, indent + 1);
      }
    }
    text_ += ']';
  }

 private:
  Excerpt excerpt_;
  Notation notation_;
  std::optional<Notation> imaginary_;
  int64_t linewidth_;
  std::string& text_;
  size_t next_ = 0;
};

std::string as_tuple(const Dims& shape) {
  const std::string list = to_string(shape);
  return "(" + list.substr(1, list.size() - 2) + (shape.size() == 1 ? ",)" : ")");
}

/// What a reader could not tell from the values alone.
std::vector<std::string> remarks(const Tensor& tensor, const PrintOptions& options,
                                 std::string_view package) {
  const bool is_meta = tensor.device().is_meta();
  const bool has_values = !is_meta && tensor.numel() > 0;
  const DType dtype = tensor.dtype();
  const bool size_shows = has_values ? options.edgeitems > 0 : !is_meta && tensor.dim() == 1;
  const bool dtype_shows = dtype == get_default_dtype() ||
                           (has_values && (dtype == DType::Int64 || dtype == DType::Bool ||
                                           dtype == complex_dtype(get_default_dtype())));

  std::vector<std::string> result;
  if (!tensor.device().is_cpu()) result.push_back(fmt::format("device='{}'", tensor.device()));
  if (!size_shows) result.push_back("size=" + as_tuple(tensor.shape()));
  if (!dtype_shows) result.push_back(fmt::format("dtype={}.{}", package, dtype));
  if (!tensor.is_leaf()) {
    result.push_back(fmt::format("grad_fn=<{}>", tensor.impl().history.edge.node->name()));
  } else if (tensor.requires_grad()) {
    result.emplace_back("requires_grad=True");
  }
  return result;
}

}  // namespace

PrintOptions get_printoptions() {
  const std::lock_guard lock(options_mutex);
  return shared_options;
}

void set_printoptions(const PrintOptions& options) {
  check_options(options);
  const std::lock_guard lock(options_mutex);
  shared_options = options;
}

std::string to_string(const Tensor& tensor, const PrintOptions& options, std::string_view name,
                      std::string_view package) {
  check_options(options);
  if (!tensor.defined()) return "None";
  std::string text = std::string(name) + "(";
  const size_t indent = text.size();
  if (is_split_tensor(tensor)) {
    return fmt::format("{}split, size={}, dtype={}.{})", text, tensor.shape(), package,
                       tensor.dtype());
  }
  if (is_batched(tensor) && top_pushed() != nullptr) {
    look_beneath(tensor, [&](const Tensor& all) { text = to_string(all, options, name, package); });
    return fmt::format("batched(size={}, samples=\n{})", tensor.shape(), text);
  }
  if (tensor.device().is_meta()) {
    text += "...";
  } else if (tensor.numel() == 0) {
    text += "[]";
  } else {
    Brackets(tensor, options, text).append(0, indent);
  }

  // PyTorch counts the last line of values as two characters longer than it is.
  size_t column = text.size() - (text.rfind('\n') + 1) + 2;
  for (const std::string& remark : remarks(tensor, options, package)) {
    column += remark.size() + 2;
    if (std::cmp_greater(column, options.linewidth)) {
      text.append(",\n").append(indent, ' ');
      column = indent + remark.size();
    } else {
      text += ", ";
    }
    text += remark;
  }
  return text + ")";
}

std::string to_string(const Tensor& tensor) { return to_string(tensor, get_printoptions()); }

std::ostream& operator<<(std::ostream& stream, const Tensor& tensor) {
  return stream << to_string(tensor);
}

}  // namespace plait
