#include "backends/cpu/kernels/indexing/counting_sort.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>
#include <type_traits>
#include <utility>
#include <vector>

#include "backends/cpu/kernels/elements.h"
#include "backends/cpu/runtime/threads.h"

namespace plait::cpu {
namespace {

using Pick = SortAttributes::Pick;

template <typename T>
constexpr size_t kKeys = size_t{1} << (8 * sizeof(T));

/// Keys order as their values do. NaN has the last one.
template <typename T>
size_t key_of(T value) {
  if constexpr (kIsHalf<T>) {
    constexpr size_t kZero = kKeys<T> / 2;
    const size_t magnitude = value.bits % kZero;
    const size_t key = value.bits < kZero ? kZero + magnitude : kZero - magnitude;
    return std::isnan(wide(value)) ? kKeys<T> - 1 : key;
  } else {
    return wide(value) + (std::is_signed_v<T> ? kKeys<T> / 2 : 0);
  }
}

/// The first place in the sorted order that is wanted.
template <typename T>
int64_t first_place(const SortAttributes& attributes, std::span<const int64_t> counts,
                    int64_t length) {
  if (attributes.pick == Pick::Range) return attributes.first;
  const int64_t numbers = length - (kIsHalf<T> ? counts.back() : 0);
  if (attributes.pick == Pick::Mode) {
    // The last of the smallest value that is most frequent. NaN equals nothing.
    const auto most = std::max_element(counts.begin(), counts.end() - (kIsHalf<T> ? 1 : 0));
    return std::max<int64_t>(std::reduce(counts.begin(), most + 1) - 1, 0);
  }
  return attributes.pick == Pick::Median && numbers < length ? numbers : (numbers - 1) / 2;
}

template <typename T>
void sort_row(const SortAttributes& attributes, std::span<const T> row, std::span<int64_t> places,
              T* values, int64_t* positions) {
  const size_t flip = attributes.descending ? kKeys<T> - 1 : 0;
  std::ranges::fill(places, 0);
  for (const T value : row) ++places[key_of(value) ^ flip];
  const int64_t first = first_place<T>(attributes, places, std::ssize(row));
  // From here on, the place in the result of the next element with each key.
  int64_t next = -first;
  for (int64_t& place : places) next += std::exchange(place, next);
  for (int64_t i = 0, count = attributes.count; i < std::ssize(row); ++i) {
    const int64_t place = places[key_of(row[i]) ^ flip]++;
    if (place < 0 || place >= count) continue;
    values[place] = row[i];
    positions[place] = i;
  }
}

}  // namespace

void counting_sort(const SortAttributes& attributes, const TensorView& input,
                   const TensorView& values, const TensorView& positions) {
  const int64_t length = input.shape.back();
  const int64_t count = attributes.count;
  dispatch_stored(input.dtype, [&]<typename T>() {
    if constexpr (sizeof(T) <= 2) {
      parallel_for(values.numel() / count, grain_for(8 * length), [&](int64_t begin, int64_t end) {
        std::vector<int64_t> places(kKeys<T>);
        for (int64_t r = begin; r < end; ++r) {
          sort_row(attributes, std::span<const T>(input.data<T>() + r * length, length), places,
                   values.data<T>() + r * count, positions.data<int64_t>() + r * count);
        }
      });
    }
  });
}

}  // namespace plait::cpu
