// The updates are sorted by row. Each thread then takes a range of the result and writes each of
// its rows once, so no order of threads can change a bit.

#include "ops/attributes/scatter_rows.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <numeric>
#include <span>
#include <type_traits>
#include <utility>

#include "backends/cpu/kernels/indexing/index_offsets.h"
#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/kernels/staging.h"
#include "backends/cpu/runtime/threads.h"
#include "core/dispatch.h"

namespace plait::cpu {
namespace {

struct Update {
  int64_t row;
  int64_t source;

  friend auto operator<=>(const Update&, const Update&) = default;
};

using Updates = std::span<const Update>;

/// Fills `sorted` with the updates that count, by row and then by source, and returns them.
Updates sort_by_row(std::span<const int64_t> index, int64_t rows, bool overwrite, Update* sorted) {
  const int64_t count = std::ssize(index);
  // Counting takes time for every row, which a few writes to a large table must not.
  if (count < rows / 32) {
    for (int64_t i = 0; i < count; ++i) sorted[i] = {index[i], i};
    std::sort(sorted, sorted + count);
    return {sorted, index.size()};
  }
  const Scratch memory((rows + 1) * itemsize(DType::Int64));
  auto* slots = memory.data<int64_t>();
  std::fill_n(slots, rows + 1, overwrite ? -1 : 0);
  if (overwrite) {
    for (int64_t i = 0; i < count; ++i) slots[index[i]] = i;
    size_t winners = 0;
    for (int64_t row = 0; row < rows; ++row) {
      sorted[winners] = {row, slots[row]};
      winners += slots[row] >= 0 ? 1 : 0;
    }
    return {sorted, winners};
  }
  for (const int64_t row : index) ++slots[row + 1];
  std::partial_sum(slots, slots + rows, slots);
  for (int64_t i = 0; i < count; ++i) sorted[slots[index[i]]++] = {index[i], i};
  return {sorted, index.size()};
}

/// Dense rows. `table` is null where the result already holds it.
struct Rows {
  const std::byte* table;
  const std::byte* updates;
  std::byte* result;
  int64_t width;
  int64_t bytes;
};

/// Writes the row of `group`, whose updates all name it.
using RowWriter = void (*)(const Rows& rows, Updates group);

void copy_last(const Rows& rows, Updates group) {
  const Update last = group.back();
  std::memcpy(rows.result + last.row * rows.bytes, rows.updates + last.source * rows.bytes,
              rows.bytes);
}

template <typename T, typename Sum = T>
void add_up(const Rows& rows, Updates group) {
  constexpr int64_t kColumns = 1024;
  std::array<Sum, kColumns> sums;
  T* result = reinterpret_cast<T*>(rows.result) + group[0].row * rows.width;
  for (int64_t first = 0; first < rows.width; first += kColumns) {
    const int64_t columns = std::min(kColumns, rows.width - first);
    const auto values = [&](const Update& update) {
      return reinterpret_cast<const T*>(rows.updates) + update.source * rows.width + first;
    };
    const auto plus = [](Sum a, T b) { return static_cast<Sum>(a + static_cast<Sum>(b)); };
    const T* last = values(group.back());
    if (group.size() == 1) {
      for (int64_t i = 0; i < columns; ++i) result[first + i] = T(plus(0, last[i]));
      continue;
    }
    const T* next = values(group[0]);
    for (int64_t i = 0; i < columns; ++i) sums[i] = plus(0, next[i]);
    for (const Update& update : group.subspan(1, group.size() - 2)) {
      next = values(update);
      for (int64_t i = 0; i < columns; ++i) sums[i] = plus(sums[i], next[i]);
    }
    for (int64_t i = 0; i < columns; ++i) result[first + i] = T(plus(sums[i], last[i]));
  }
}

RowWriter adder(DType dtype) {
  return dispatch(dtype, []<typename T>() -> RowWriter {
    if constexpr (std::is_class_v<T>) {
      return add_up<T, float>;
    } else if constexpr (std::is_integral_v<T> && std::is_signed_v<T>) {
      return add_up<std::make_unsigned_t<T>>;  // wraps around
    } else {
      return add_up<T>;
    }
  });
}

/// Writes rows [begin, end), whose updates are `updates`.
void write_range(const Rows& rows, RowWriter write, Updates updates, int64_t begin, int64_t end) {
  // The processor cannot guess where the next updates lie.
  constexpr size_t kAhead = 4;
  constexpr int64_t kLineBytes = 64;
  const int64_t prefetched_bytes = std::min<int64_t>(rows.bytes, 1024);
  const auto keep = [&](int64_t from, int64_t to) {
    if (rows.table == nullptr || from == to) return;
    std::memcpy(rows.result + from * rows.bytes, rows.table + from * rows.bytes,
                (to - from) * rows.bytes);
  };
  for (size_t next = 0; next < updates.size();) {
    const size_t first = next;
    const int64_t row = updates[first].row;
    for (; next < updates.size() && updates[next].row == row; ++next) {
      const int64_t ahead = updates[std::min(next + kAhead, updates.size() - 1)].source;
      for (int64_t byte = 0; byte < prefetched_bytes; byte += kLineBytes) {
        __builtin_prefetch(rows.updates + ahead * rows.bytes + byte);
      }
    }
    keep(std::exchange(begin, row + 1), row);
    write(rows, updates.subspan(first, next - first));
  }
  keep(begin, end);
}

void write_rows(const Rows& rows, int64_t row_count, RowWriter write, Updates updates) {
  // A unit of work is an update, or a row that has to be copied.
  const int64_t row_cost = rows.table == nullptr ? 0 : 1;
  const int64_t total = row_count * row_cost + std::ssize(updates);
  const auto first_update = [&](int64_t row) {
    return std::ranges::lower_bound(updates, row, {}, &Update::row);
  };
  const auto row_after = [&](int64_t work) {
    int64_t low = 0;
    for (int64_t high = row_count; low < high;) {
      const int64_t row = std::midpoint(low, high);
      if (row * row_cost + (first_update(row) - updates.begin()) < work) {
        low = row + 1;
      } else {
        high = row;
      }
    }
    return low;
  };
  parallel_for(total, grain_for(rows.width), [&](int64_t from, int64_t to) {
    const int64_t begin = row_after(from);
    const int64_t end = row_after(to);
    write_range(rows, write, {first_update(begin), first_update(end)}, begin, end);
  });
}

void scatter_rows(const ScatterRowsAttributes& attributes, ViewSpan inputs, ViewSpan outputs) {
  const TensorView& output = outputs[0];
  const DType dtype = output.dtype;
  const int64_t row_count = output.shape[0];
  const int64_t count = inputs[1].numel();
  if (count == 0) {
    if (inputs[0].bytes() != output.bytes()) copy(output, inputs[0]);
    return;
  }
  const IndexOffsets index =
      checked_rows({.op = ScatterRowsAttributes::kName, .wraps = true}, inputs[1], row_count);
  const Scratch sorted((count + 1) * static_cast<int64_t>(sizeof(Update)));
  const Updates order = sort_by_row({index.data(), static_cast<size_t>(count)}, row_count,
                                    attributes.overwrite, sorted.data<Update>());

  const StagedInput table(inputs[0], dtype);
  const StagedInput updates(inputs[2], dtype);
  const StagedOutput result(output, dtype);
  const int64_t width = output.numel() / row_count;
  const bool in_place = table.view().bytes() == result.view().bytes();
  write_rows({in_place ? nullptr : table.view().bytes(), updates.view().bytes(),
              result.view().bytes(), width, width * itemsize(dtype)},
             row_count, attributes.overwrite ? copy_last : adder(dtype), order);
  result.commit();
}

const KernelRegistration<ScatterRowsAttributes, scatter_rows> kScatterRows;

}  // namespace
}  // namespace plait::cpu
