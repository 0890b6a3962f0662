#include "backends/cpu/ducc/split.h"

#include <cmath>

#include "backends/cpu/ducc/lines.h"
#include "backends/cpu/ducc/vector.h"

namespace plait::cpu::ducc {

template <typename T>
int64_t Split<T>::rows_for(int64_t length) {
  if (length < 256) return 1;
  auto rows = static_cast<int64_t>(std::sqrt(length));
  while (length % rows != 0) --rows;
  return rows;
}

template <typename T>
Split<T>::Split(int64_t length, FunctionRef<std::complex<T>(int64_t)> root)
    : rows_(rows_for(length)), columns_(length / rows_), of_lanes_(2 * rows_ * kLanes<T>) {
  for (int64_t row = 0; row < rows_; ++row) {
    for (int64_t lane = 0; lane < kLanes<T>; ++lane) {
      const std::complex<T> factor = root(row * lane % length);
      of_lanes_[2 * row * kLanes<T> + lane] = factor.real();
      of_lanes_[(2 * row + 1) * kLanes<T> + lane] = factor.imag();
    }
  }
  for (int64_t column = 0; column < columns_; column += kLanes<T>) {
    for (int64_t row = 0; row < rows_; ++row) {
      const std::complex<T> factor = root(row * column);
      of_groups_.push_back(factor.real());
      of_groups_.push_back(factor.imag());
    }
  }
}

template <typename T>
int64_t Split<T>::bytes() const {
  return static_cast<int64_t>((of_lanes_.size() + of_groups_.size()) * sizeof(T));
}

template <typename T>
void Split<T>::run(T* line, T* result, bool inverse) const {
  const TensorView matrix(line, dtype_of<T>(), {{rows_, columns_}, {2 * columns_, 2}});
  const TensorView transposed(result, dtype_of<T>(), {{rows_, columns_}, {2, 2 * rows_}});
  const Twiddles twiddles{of_lanes_.data(), of_groups_.data()};
  plait_transform_lines({.inverse = inverse, .dim = 0, .length = rows_, .twiddles = &twiddles},
                        matrix, matrix);
  plait_transform_lines({.inverse = inverse, .dim = 1, .length = columns_}, matrix, transposed);
}

template class Split<float>;
template class Split<double>;

}  // namespace plait::cpu::ducc
