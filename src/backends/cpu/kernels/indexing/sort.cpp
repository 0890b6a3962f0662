// Each element becomes one unsigned integer: a key that orders as its value does, above its
// position. No two are equal, so every way of sorting them is stable.

#include "ops/attributes/sort.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <type_traits>

#include "backends/cpu/kernels/elements.h"
#include "backends/cpu/kernels/indexing/counting_sort.h"
#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/kernels/lines.h"
#include "backends/cpu/kernels/staging.h"

namespace plait::cpu {
namespace {

using Pick = SortAttributes::Pick;

template <typename T>
using Key = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;
template <typename T>
using Entry = std::conditional_t<sizeof(T) == 4, uint64_t, __uint128_t>;
template <typename E>
constexpr int kKeyBits = 4 * sizeof(E);

template <typename T>
Key<T> key_of(T value) {
  constexpr Key<T> kSign = Key<T>{1} << (8 * sizeof(T) - 1);
  if constexpr (std::is_integral_v<T>) {
    return static_cast<Key<T>>(value) ^ (std::is_signed_v<T> ? kSign : 0);
  } else {
    // Adding zero makes -0 equal to 0.
    const auto bits = std::bit_cast<Key<T>>(value + T{0});
    const Key<T> key = bits ^ (kSign | (Key<T>{0} - (bits >> (8 * sizeof(T) - 1))));
    return std::isnan(value) ? ~Key<T>{0} : key;
  }
}

template <typename E>
int64_t position_of(E entry) {
  return static_cast<int64_t>(entry & ((E{1} << kKeyBits<E>)-1));
}

/// Sorts entries that come in the order of their positions. Returns whichever buffer holds them.
template <typename E>
E* radix_sort(E* entries, E* spare, int64_t length) {
  constexpr int kDigits = kKeyBits<E> / 8;
  const auto digit = [](E entry, int place) {
    return static_cast<uint8_t>(entry >> (kKeyBits<E> + 8 * place));
  };
  std::array<std::array<int64_t, 256>, kDigits> counts{};
  for (int64_t i = 0; i < length; ++i) {
    for (int place = 0; place < kDigits; ++place) ++counts[place][digit(entries[i], place)];
  }
  for (int place = 0; place < kDigits; ++place) {
    if (counts[place][digit(entries[0], place)] == length) continue;
    std::array<E*, 256> next;
    E* start = spare;
    for (size_t d = 0; d < next.size(); start += counts[place][d++]) next[d] = start;
    for (int64_t i = 0; i < length; ++i) *next[digit(entries[i], place)]++ = entries[i];
    std::swap(entries, spare);
  }
  return entries;
}

/// The entries that belong in places [first, first + count), in order.
template <typename E>
const E* sorted_range(E* entries, E* spare, int64_t length, int64_t first, int64_t count) {
  constexpr int64_t kShortestRadixSort = 8 * sizeof(E);
  constexpr int64_t kHeapShare = 64;
  if (length >= kShortestRadixSort && count > length / 8) {
    return radix_sort(entries, spare, length) + first;
  }
  E* const end = entries + length;
  E* const last = entries + first + count;
  if (first + count <= length / kHeapShare) {
    std::partial_sort(entries, last, end);
    return entries + first;
  }
  if (first > 0) std::nth_element(entries, entries + first, end);
  if (first > 0 && count == 1) return entries + first;
  std::nth_element(entries + first, last, end);
  std::sort(entries + first, last);
  return entries + first;
}

/// The last entry of the first longest run of equal values. NaN equals nothing.
template <typename T, typename E>
const E* most_frequent(const T* row, const E* sorted, int64_t length) {
  const auto value = [&](int64_t place) { return wide(row[position_of(sorted[place])]); };
  const E* best = sorted;
  for (int64_t i = 1, run = 1, longest = 1; i < length; ++i) {
    run = value(i) == value(i - 1) ? run + 1 : 1;
    if (run <= longest) continue;
    longest = run;
    best = sorted + i;
  }
  return best;
}

/// `entries` has room for twice `length`.
template <typename T, typename E>
const E* pick(const SortAttributes& attributes, const T* row, int64_t length, E* entries) {
  using K = Key<Wide<T>>;
  const K flip = attributes.descending ? ~K{0} : 0;
  for (int64_t i = 0; i < length; ++i) {
    entries[i] = E{key_of(wide(row[i])) ^ flip} << kKeyBits<E> | static_cast<K>(i);
  }
  const auto range = [&](int64_t first, int64_t count) {
    return sorted_range(entries, entries + length, length, first, count);
  };
  if (attributes.pick == Pick::Range) return range(attributes.first, attributes.count);
  if (attributes.pick == Pick::Mode) return most_frequent(row, range(0, length), length);
  const int64_t numbers =
      std::count_if(row, row + length, [](T x) { return !std::isnan(wide(x)); });
  const bool gives_nan = attributes.pick == Pick::Median && numbers < length;
  return range(gives_nan ? numbers : (numbers - 1) / 2, 1);
}

/// Along the last dimension of contiguous tensors.
void sort_entries(const SortAttributes& attributes, const TensorView& input,
                  const TensorView& values, const TensorView& positions) {
  const int64_t length = input.shape.back();
  const int64_t count = attributes.count;
  dispatch_stored(input.dtype, [&]<typename T>() {
    using E = Entry<Wide<T>>;
    parallel_for(values.numel() / count, grain_for(16 * length), [&](int64_t begin, int64_t end) {
      const Scratch entries(2 * length * int64_t{sizeof(E)});
      for (int64_t r = begin; r < end; ++r) {
        const T* row = input.data<T>() + r * length;
        T* value = values.data<T>() + r * count;
        int64_t* position = positions.data<int64_t>() + r * count;
        const E* picked = pick(attributes, row, length, entries.data<E>());
        for (int64_t i = 0; i < count; ++i) {
          position[i] = position_of(picked[i]);
          value[i] = row[position_of(picked[i])];
        }
      }
    });
  });
}

void sort_lines(const SortAttributes& attributes, ViewSpan inputs, ViewSpan outputs) {
  const int64_t length = inputs[0].shape[attributes.dim];
  DType dtype = inputs[0].dtype;
  // In an entry, a position has only as many bits as a key.
  if (itemsize(dtype) == 4 && length > std::numeric_limits<uint32_t>::max()) {
    dtype = is_floating_point(dtype) ? DType::Float64 : DType::Int64;
  }
  const StagedInput input(rows_along(inputs[0], attributes.dim), dtype);
  const StagedOutput values(rows_along(outputs[0], attributes.dim), dtype);
  const StagedOutput positions(rows_along(outputs[1], attributes.dim), DType::Int64);
  const auto sort = suits_counting_sort(dtype, length) ? counting_sort : sort_entries;
  sort(attributes, input.view(), values.view(), positions.view());
  values.commit();
  positions.commit();
}

const KernelRegistration<SortAttributes, sort_lines> kSort;

}  // namespace
}  // namespace plait::cpu
