#include "backends/cpu/lapack/threading.h"

#include <algorithm>
#include <cctype>
#include <cmath>
#include <vector>

#include "backends/cpu/lapack/routine.h"
#include "backends/cpu/runtime/threads.h"

namespace plait::cpu::lapack {
namespace {

/// Parts begin at multiples of this, which suits vectors and cache lines.
constexpr int64_t kStep = 16;
/// The multiplications that repay a thread, in products of matrices and in those with a vector.
constexpr double kMatrixWork = 1 << 18;
constexpr double kVectorWork = 1 << 15;

bool is(const char* letter, char capital) { return std::toupper(*letter) == capital; }

/// `worth` is the number of threads that the work repays.
int parts_for(int64_t length, double worth) {
  if (worth < 2 || length < 2 * kStep) return 1;
  const int64_t most = std::min<int64_t>({length / kStep, available_threads(), kMostCallers});
  return static_cast<int>(std::min(worth, static_cast<double>(most)));
}

/// How the work is spread over a range.
enum class Load : uint8_t { Even, LowerTriangle };

/// Calls `body(part, first, count)` for ranges of [0, length) that hold equal work.
void split(int parts, int64_t length, Load load, FunctionRef<void(int, int64_t, int64_t)> body) {
  if (parts == 1) return body(0, 0, length);
  const auto bound = [&](int part) {
    if (part == parts) return length;
    const double share = static_cast<double>(part) / parts;
    const double place = load == Load::Even ? share : 1 - std::sqrt(1 - share);
    return std::min<int64_t>(length, std::llround(place * length / kStep) * kStep);
  };
  run_parts(parts, [&](int part) {
    if (bound(part) < bound(part + 1)) body(part, bound(part), bound(part + 1) - bound(part));
  });
}

void split_evenly(int64_t length, double worth, FunctionRef<void(int64_t, int64_t)> body) {
  split(parts_for(length, worth), length, Load::Even,
        [&](int /*part*/, int64_t first, int64_t count) { body(first, count); });
}

using Int = const int32_t*;
using Letter = const char*;

double product(Int a, Int b) { return static_cast<double>(*a) * *b; }

template <typename T>
struct Threaded {
  using In = const T*;
  static constexpr char kAdjoint = kIsComplex<T> ? 'C' : 'T';

  static inline Routine serial_gemm, serial_gemv, serial_trsm, serial_trmm, serial_herk,
      serial_her2k, serial_hemv, serial_laswp;

  static void gemm(Letter turn_a, Letter turn_b, Int m, Int n, Int k, In alpha, In a, Int lda, In b,
                   Int ldb, In beta, T* c, Int ldc) {
    const bool by_rows = *m > *n;
    split_evenly(
        by_rows ? *m : *n, product(m, n) * *k / kMatrixWork, [&](int64_t first, int64_t count) {
          if (by_rows) {
            serial_gemm(turn_a, turn_b, count, n, k, alpha,
                        a + first * (is(turn_a, 'N') ? 1 : *lda), lda, b, ldb, beta, c + first,
                        ldc);
          } else {
            serial_gemm(turn_a, turn_b, m, count, k, alpha, a, lda,
                        b + first * (is(turn_b, 'N') ? *ldb : 1), ldb, beta, c + first * *ldc, ldc);
          }
        });
  }

  static void gemv(Letter turn, Int m, Int n, In alpha, In a, Int lda, In x, Int x_step, In beta,
                   T* y, Int y_step) {
    const double worth = *y_step > 0 ? product(m, n) / kVectorWork : 0;
    if (worth < 2) return serial_gemv(turn, m, n, alpha, a, lda, x, x_step, beta, y, y_step);
    const bool by_rows = is(turn, 'N');
    split_evenly(by_rows ? *m : *n, worth, [&](int64_t first, int64_t count) {
      serial_gemv(turn, by_rows ? count : int64_t{*m}, by_rows ? int64_t{*n} : count, alpha,
                  a + first * (by_rows ? 1 : *lda), lda, x, x_step, beta, y + first * *y_step,
                  y_step);
    });
  }

  template <const Routine& serial>
  static void with_triangle(Letter side, Letter half, Letter turn, Letter diagonal, Int m, Int n,
                            In alpha, In a, Int lda, T* b, Int ldb) {
    const bool by_rows = is(side, 'R');
    split_evenly(by_rows ? *m : *n, product(m, n) * (by_rows ? *n : *m) / 2 / kMatrixWork,
                 [&](int64_t first, int64_t count) {
                   serial(side, half, turn, diagonal, by_rows ? count : int64_t{*m},
                          by_rows ? int64_t{*n} : count, alpha, a, lda,
                          b + first * (by_rows ? 1 : *ldb), ldb);
                 });
  }

  /// A part of a lower triangle is a smaller triangle, and the rectangle beneath that.
  static void herk(Letter half, Letter turn, Int n, Int k, const Real<T>* alpha, In a, Int lda,
                   const Real<T>* beta, T* c, Int ldc) {
    const double worth = is(half, 'L') && is(turn, 'N') ? product(n, n) * *k / 2 / kMatrixWork : 0;
    split(parts_for(*n, worth), *n, Load::LowerTriangle, [&](int, int64_t first, int64_t count) {
      const int64_t end = first + count;
      T* columns = c + first * *ldc;
      serial_herk(half, turn, count, k, alpha, a + first, lda, beta, columns + first, ldc);
      if (end == *n) return;
      serial_gemm('N', kAdjoint, *n - end, count, k, T(*alpha), a + end, lda, a + first, lda,
                  T(*beta), columns + end, ldc);
    });
  }

  static void her2k(Letter half, Letter turn, Int n, Int k, In alpha, In a, Int lda, In b, Int ldb,
                    const Real<T>* beta, T* c, Int ldc) {
    const bool suits = is(half, 'L') && is(turn, 'N') && std::imag(*alpha) == 0;
    const double worth = suits ? product(n, n) * *k / kMatrixWork : 0;
    split(parts_for(*n, worth), *n, Load::LowerTriangle, [&](int, int64_t first, int64_t count) {
      const int64_t end = first + count;
      T* columns = c + first * *ldc;
      serial_her2k(half, turn, count, k, alpha, a + first, lda, b + first, ldb, beta,
                   columns + first, ldc);
      if (end == *n) return;
      serial_gemm('N', kAdjoint, *n - end, count, k, alpha, a + end, lda, b + first, ldb, T(*beta),
                  columns + end, ldc);
      serial_gemm('N', kAdjoint, *n - end, count, k, alpha, b + end, ldb, a + first, lda, T(1),
                  columns + end, ldc);
    });
  }

  /// Each part sums the products of its columns by itself.
  static void hemv(Letter half, Int n, In alpha, In a, Int lda, In x, Int x_step, In beta, T* y,
                   Int y_step) {
    const bool suits = is(half, 'L') && *x_step == 1 && *y_step == 1 && *beta == T(0);
    const int parts = parts_for(*n, suits ? product(n, n) / 2 / kVectorWork : 0);
    if (parts == 1) return serial_hemv(half, n, alpha, a, lda, x, x_step, beta, y, y_step);
    const int64_t size = *n;
    std::vector<T> sums(parts * size);
    split(parts, size, Load::LowerTriangle, [&](int part, int64_t first, int64_t count) {
      T* sum = sums.data() + part * size;
      // A panel is read twice, so it must stay in cache. The last part is all triangle.
      const int64_t width = first + count == size ? count : kStep;
      for (int64_t j = first; j < first + count; j += width) {
        const T* corner = a + j * *lda + j;
        const int64_t below = size - j - width;
        serial_hemv(half, width, alpha, corner, lda, x + j, 1, T(1), sum + j, 1);
        if (below == 0) break;
        serial_gemv('N', below, width, alpha, corner + width, lda, x + j, 1, T(1), sum + j + width,
                    1);
        serial_gemv(kAdjoint, below, width, alpha, corner + width, lda, x + j + width, 1, T(1),
                    sum + j, 1);
      }
    });
    std::copy_n(sums.begin(), size, y);
    for (int part = 1; part < parts; ++part) {
      std::transform(y, y + size, sums.begin() + part * size, y, std::plus());
    }
  }

  static void laswp(Int n, T* a, Int lda, Int first_row, Int last_row, Int pivots, Int step) {
    const double swaps = static_cast<double>(*n) * (*last_row - *first_row + 1);
    split_evenly(*n, 8 * swaps / kVectorWork, [&](int64_t first, int64_t count) {
      serial_laswp(count, a + first * *lda, lda, first_row, last_row, pivots, step);
    });
  }

  static void add_to(Routines& routines, FunctionRef<void*(const std::string&)> find_serial) {
    const auto add = [&](const std::string& symbol, Routine& serial, auto* threaded) {
      serial = Routine(find_serial(symbol));
      routines[symbol] = reinterpret_cast<void*>(threaded);
    };
    add(symbol_of<T>("gemm"), serial_gemm, &gemm);
    add(symbol_of<T>("gemv"), serial_gemv, &gemv);
    add(symbol_of<T>("trsm"), serial_trsm, &with_triangle<serial_trsm>);
    add(symbol_of<T>("trmm"), serial_trmm, &with_triangle<serial_trmm>);
    add(symbol_of<T>("syrk", "herk"), serial_herk, &herk);
    add(symbol_of<T>("syr2k", "her2k"), serial_her2k, &her2k);
    add(symbol_of<T>("symv", "hemv"), serial_hemv, &hemv);
    add(symbol_of<T>("laswp"), serial_laswp, &laswp);
  }
};

}  // namespace

Routines threaded_routines(FunctionRef<void*(const std::string&)> serial) {
  Routines routines;
  Threaded<float>::add_to(routines, serial);
  Threaded<double>::add_to(routines, serial);
  Threaded<std::complex<float>>::add_to(routines, serial);
  Threaded<std::complex<double>>::add_to(routines, serial);
  return routines;
}

}  // namespace plait::cpu::lapack
