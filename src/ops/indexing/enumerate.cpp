#include "plait/ops/enumerate.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "core/check.h"
#include "core/layout.h"
#include "plait/ops/creation.h"
#include "plait/ops/indexing.h"
#include "plait/ops/join.h"
#include "plait/ops/pointwise.h"
#include "plait/ops/scan.h"
#include "plait/ops/search.h"
#include "plait/ops/views.h"

namespace plait {
namespace {

/// n choose r. What is too large for any tensor is cut to a number that is too.
int64_t ways_to_choose(double n, double r) {
  constexpr double kTooMany = 0x1p61;
  if (r > n) return 0;
  double ways = 1;
  for (double i = 1; i <= std::min(r, n - r) && ways < kTooMany; ++i) {
    ways = std::round(ways * (n + 1 - i) / i);
  }
  return static_cast<int64_t>(std::min(ways, kTooMany));
}

/// Fills `rows` rows of `r` positions below `n`, each at least `gap` after the last.
void list_choices(int64_t* row, int64_t rows, int64_t n, int64_t r, int64_t gap) {
  for (int64_t i = 0; i < r; ++i) row[i] = i * gap;
  for (; rows > 1; --rows) {
    row = std::copy_n(row, r, row + r) - r;
    int64_t place = r - 1;
    while (row[place] == n - 1 - (r - 1 - place) * gap) --place;
    ++row[place];
    for (; place + 1 < r; ++place) row[place + 1] = row[place] + gap;
  }
}

}  // namespace

Tensor combinations(const Tensor& input, int64_t r, bool with_replacement) {
  PLAIT_CHECK(input.dim() == 1, "combinations: expected a vector, but got shape {}", input.shape());
  PLAIT_CHECK(r >= 0, "combinations: expected an r of at least 0, but got {}", r);
  if (r == 0) return new_empty(input, 0);
  const auto n = static_cast<double>(input.numel());
  const auto chosen = static_cast<double>(r);
  const int64_t rows = n == 0 ? 0 : ways_to_choose(with_replacement ? n + chosen - 1 : n, chosen);
  const Dims shape = {rows, r};
  check_shape("combinations", shape);
  // This comes first, so that a result which is too large fails as in every op.
  Tensor unfilled = new_empty(input, shape);
  if (rows == 0 || input.device().is_meta()) return unfilled;
  std::vector<int64_t> positions(static_cast<size_t>(shape.product()));
  list_choices(positions.data(), rows, input.numel(), r, with_replacement ? 0 : 1);
  return index_select(input, 0, tensor(positions, {.device = input.device()})).view(shape);
}

Tensor nonzero_static(const Tensor& input, int64_t size, int64_t fill_value) {
  PLAIT_CHECK(size >= 0, "nonzero_static: expected a size of at least 0, but got {}", size);
  const TensorOptions integers{DType::Int64, input.device()};
  if (input.dim() == 0 || input.numel() == 0)
    return full({size, input.dim()}, fill_value, integers);
  // The k-th nonzero element is the first place where the running count exceeds k.
  const Tensor counts = cumsum(input.reshape(-1) != 0, 0);
  const Tensor places = searchsorted(counts, arange(size, integers), {.right = true});
  std::vector<Tensor> columns;
  int64_t stride = input.numel();
  for (const int64_t length : input.shape()) {
    stride /= length;
    columns.push_back(floor_divide(places, stride) % length);
  }
  return where((places < input.numel()).unsqueeze(1), stack(columns, 1), fill_value);
}

Tensor vander(const Tensor& x, std::optional<int64_t> columns, bool increasing) {
  PLAIT_CHECK(x.dim() == 1, "vander: expected a vector, but got shape {}", x.shape());
  const int64_t count = columns.value_or(x.numel());
  PLAIT_CHECK(count >= 0, "vander: expected an N of at least 0, but got {}", count);
  const Tensor first = new_ones(x, {x.numel(), std::min<int64_t>(count, 1)});
  const Tensor factors = x.unsqueeze(1).expand({-1, std::max<int64_t>(count - 1, 0)});
  const Tensor powers = cumprod(cat({first, factors}, 1), 1);
  return increasing ? powers : flip(powers, 1);
}

}  // namespace plait
