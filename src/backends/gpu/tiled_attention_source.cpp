// Attention's three passes as one kernel. A group owns some rows, queries or keys, and holds them
// in registers. It sweeps over tiles of the other side's rows in its shared memory. Every sum
// belongs to one thread, so the gradients of queries and of keys take a pass each, and no order is
// left to chance.
//
// With CORES, four threads share two rows as NVIDIA's `mma` has them, and the dialect must have:
//
//     multiply_halves(sums, a, b0, b1, is_bfloat16)    mma.m16n8k16
//     multiply_tf32(sums, a, b0, b1)                   mma.m16n8k8
//     load_matrices(words, row, transposed)            ldmatrix.x4
//     start_copy(to, from, is_there), finish_copies()  cp.async of 16 bytes, or of zeros
//     fast_exp(x)
//
// Otherwise a thread has one whole row.

#include "backends/gpu/attention.h"

namespace plait::gpu {
namespace {

// A block is the group's own rows by some columns. Of one that is `n` wide a thread has COUNT(n)
// values, and value `k` lies in its row SIDE(k) and in COLUMN(k).
constexpr std::string_view kBlocks = R"(
enum { FORWARD, BY_QUERY, BY_KEY };
#if CORES
#define SIDES 2
#define GROUP_ROWS (THREADS / 2)
#define COUNT(n) ((n) / 2)
#define SIDE(k) ((k) / 2 % 2)
#define COLUMN(k) ((k) / 4 * 8 + LANE % 4 * 2 + (k) % 2)
#define OWN(side) (LANE / 32 * 16 + LANE % 32 / 4 + 8 * (side))
#define NEIGHBOURS 2
#define EXP(x) fast_exp(x)
#define ALL_OF(k, n) FOR(k, n)
#else
#define SIDES 1
#define GROUP_ROWS THREADS
#define COUNT(n) (n)
#define SIDE(k) 0
#define COLUMN(k) (k)
#define OWN(side) LANE
#define NEIGHBOURS 1
#define EXP(x) exp(x)
#define ALL_OF(k, n) for (int k = 0; k < (n); ++k)
#endif
#if PACKED
typedef ushort Element;
typedef uint Held;
#define VALUE_OF(element) decode(element, OPERANDS)
#define ELEMENT_OF(value) (ushort)encode(value, OPERANDS)
#else
typedef T Element;
typedef T Held;
#define VALUE_OF(element) (element)
#define ELEMENT_OF(value) (value)
#endif
#define HELD(n) (COUNT(n) / (1 + PACKED))
// The rows of a tile start in different banks.
#define CHUNK (16 / (int)sizeof(Element))
#define PITCH (DEPTH + (CORES ? CHUNK : 0))

FUNCTION T over_row(int how, T value) {
#if CORES
  FOR(k, 2) value = reduce(how, value, SWAP_IN_WARP(value, 1 << k));
#endif
  return value;
}

FUNCTION void hold(Held* held, const T* values, int count) {
#if PACKED
  FOR(k, count / 2) {
    held[k] = OPERANDS == BFLOAT16 ? pack_bfloat16(values[2 * k], values[2 * k + 1])
                                   : to_float16(values[2 * k]) | (uint)to_float16(values[2 * k + 1]) << 16;
  }
#else
  ALL_OF(k, count) held[k] = values[k];
#endif
}

#if CORES && !PACKED
// Three products of TensorFloat-32 parts are nearly as exact as one in float32. The columns of `a` and
// the rows of `b` are taken in another order than mma's, which changes no sum.
#define LEADING(x) (as_int(x) & 0xffffe000)
#define REST(x) as_int((x) - as_float(LEADING(x)))
FUNCTION void multiply_floats(T* sums, const T* a, T b0, T b1) {
  uint leading[4], rest[4];
  FOR(k, 4) leading[k] = LEADING(a[k % 2 * 2 + k / 2]), rest[k] = REST(a[k % 2 * 2 + k / 2]);
  T part[4] = {0, 0, 0, 0};
  multiply_tf32(part, rest, LEADING(b0), LEADING(b1));
  multiply_tf32(part, leading, REST(b0), REST(b1));
  multiply_tf32(part, leading, LEADING(b0), LEADING(b1));
  // Tensor cores round sums towards zero.
  FOR(k, 4) sums[k] += part[k];
}
#endif

// pairs = own rows times the tile's rows.
FUNCTION void multiply_rows(T* pairs, const Held* own, LOCAL const Element* tile) {
  FOR(k, COUNT(STEP)) pairs[k] = 0;
#if PACKED
  FOR(e, DEPTH / 16) FOR(c, STEP / 16) {
    uint b[4];
    load_matrices(b, tile + (16 * c + LANE % 32 / 16 * 8 + LANE % 8) * PITCH + 16 * e + LANE % 16 / 8 * 8, false);
    FOR(h, 2) multiply_halves(pairs + 8 * c + 4 * h, own + 4 * e, b[2 * h], b[2 * h + 1], OPERANDS == BFLOAT16);
  }
#elif CORES
  FOR(e, DEPTH / 8) FOR(c, STEP / 8) {
    const Element* b = tile + (8 * c + LANE % 32 / 4) * PITCH + 8 * e + LANE % 4 * 2;
    multiply_floats(pairs + 4 * c, own + 4 * e, b[0], b[1]);
  }
#else
  ALL_OF(e, DEPTH) FOR(c, STEP) pairs[c] = fma(own[e], tile[c * PITCH + e], pairs[c]);
#endif
}

// sums += pairs times the tile. A hidden pair is zero, which does not stop a NaN in the tile. So if
// `is_careful`, it takes the pairs one by one, and only those whose bit is set in `seen`.
FUNCTION void add_rows(T* sums, const T* pairs, LOCAL const Element* tile, uint seen, bool is_careful) {
#if CORES
  if (is_careful) {
    _Pragma("unroll 1") for (int other = 0; other < 4 * COUNT(STEP) / 2; ++other) {
      const int k = other / 8 * 4 + other % 2, partner = other / 2 % 4;
      const int c = k / 4 * 8 + ((LANE % 4) ^ partner) * 2 + k % 2;
      const uint bits = SWAP_IN_WARP(seen, partner) >> k;
      T weights[2] = {0, 0};
      FOR(j, COUNT(STEP)) if (j - 2 * SIDE(j) == k) weights[SIDE(j)] = pairs[j];
      FOR(side, 2) weights[side] = SWAP_IN_WARP(weights[side], partner);
      FOR(j, COUNT(DEPTH)) {
        if (bits >> 2 * SIDE(j) & 1) sums[j] = fma(weights[SIDE(j)], VALUE_OF(tile[c * PITCH + COLUMN(j)]), sums[j]);
      }
    }
    return;
  }
#endif
#if PACKED
  Held a[HELD(STEP)];
  hold(a, pairs, COUNT(STEP));
  FOR(c, STEP / 16) FOR(e, DEPTH / 16) {
    uint b[4];
    load_matrices(b, tile + (16 * c + LANE % 16) * PITCH + 16 * e + LANE % 32 / 16 * 8, true);
    FOR(h, 2) multiply_halves(sums + 8 * e + 4 * h, a + 4 * c, b[2 * h], b[2 * h + 1], OPERANDS == BFLOAT16);
  }
#elif CORES
  FOR(c, STEP / 8) FOR(e, DEPTH / 8) {
    const Element* b = tile + (8 * c + LANE % 4 * 2) * PITCH + 8 * e + LANE % 32 / 4;
    multiply_floats(sums + 4 * e, pairs + 4 * c, b[0], b[PITCH]);
  }
#else
  FOR(c, STEP) if (seen >> c & 1) ALL_OF(e, DEPTH) sums[e] = fma(pairs[c], tile[c * PITCH + e], sums[e]);
#endif
}
)";

// Array number `a` has the strides `down` and `across`, and this head's matrix begins at
// `starts[a]`.
constexpr std::string_view kArrays = R"(
#define PLACE(a, row, column) (starts[a] + (row) * down##a + (column) * (ALIGNED && a < 7 ? 1 : across##a))
#define OWN_BLOCK(k, width) \
  ALL_OF(n, COUNT(DEPTH) / WIDE) for (int k = n * WIDE, once = 1; once; once = 0) \
    if (first + OWN(SIDE(k)) < own_rows && COLUMN(k) < width)
#define WIDE (ALIGNED ? NEIGHBOURS : 1)
#define READ_OWN(values, x, a, width) \
  ALL_OF(k, COUNT(DEPTH)) values[k] = 0; \
  OWN_BLOCK(k, width) LOAD_RUN(values + k, WIDE, x, PLACE(a, first + OWN(SIDE(k)), COLUMN(k)));
#define WRITE_OWN(x, a, values, width) \
  OWN_BLOCK(k, width) STORE_RUN(x, PLACE(a, first + OWN(SIDE(k)), COLUMN(k)), values + k, WIDE);
#if ALIGNED
#define FETCH_TILE(tile, x, a, from, width) \
  FOR(u, (STEP * DEPTH / CHUNK + THREADS - 1) / THREADS) { \
    const int row = (u * THREADS + LANE) / (DEPTH / CHUNK), column = (u * THREADS + LANE) % (DEPTH / CHUNK) * CHUNK; \
    const bool is_there = from + row < swept_rows && column < width; \
    if (row < STEP) start_copy(tile + row * PITCH + column, AS(Element, x) + (is_there ? PLACE(a, from + row, column) : 0), is_there); \
  }
#else
#define FETCH_TILE(tile, x, a, from, width) \
  for (int u = LANE; u < STEP * DEPTH; u += THREADS) { \
    const int row = u / DEPTH, column = u % DEPTH; \
    tile[row * PITCH + column] = \
        ELEMENT_OF(from + row < swept_rows && column < width ? LOAD(x, PLACE(a, from + row, column)) : (T)0); \
  }
#endif
#define TILE(turn, which) ((LOCAL Element*)tiles + (2 * (turn) + (which)) * STEP * PITCH)
// What the next tile's queries have brought from earlier passes waits in registers until its turn.
#define AHEAD ((3 * STEP + THREADS - 1) / THREADS)
#define FETCH(turn, from) { \
  FETCH_TILE(TILE(turn, 0), swept0, 2, from, width0) \
  FETCH_TILE(TILE(turn, 1), swept1, 3, from, width1) \
  if (PASS == BY_KEY) FOR(n, AHEAD) { \
    const int u = n * THREADS + LANE; \
    const Index line = head * queries + MIN(from + u % STEP, queries - 1); \
    ahead[n] = *(u < 2 * STEP ? AS(T, statistics) + 2 * line + u / STEP : AS(T, deltas) + line); \
  } \
}
#define QUERY(k) (PASS == BY_KEY ? from + COLUMN(k) : first + OWN(SIDE(k)))
#define KEY(k) (PASS == BY_KEY ? first + OWN(SIDE(k)) : from + COLUMN(k))
#define OF_QUERY(what, k) (PASS == BY_KEY ? of_queries[turn][(what) * STEP + COLUMN(k)] : of_own[what][SIDE(k)])
#define KEEP(k) (!DROPS ? (T)1 : draw32(seed, counter, ((ulong)head * queries + QUERY(k)) * keys + KEY(k)) < threshold ? keep_scale : (T)0)
enum { PEAK, SHARE, DELTA };
)";

constexpr std::string_view kBody = R"(
  LOCAL_ARRAY uint4 tiles[4 * STEP * PITCH / CHUNK];
  LOCAL_ARRAY T __attribute__((aligned(16))) of_queries[2][3 * STEP];
  LOCAL_ARRAY int has_strays;
  const ulong seed = SEED, counter = COUNTER;
  const Index own_rows = PASS == BY_KEY ? keys : queries, swept_rows = PASS == BY_KEY ? queries : keys;
  // Under a causal mask, the groups with the most work start first.
  const Index head = i % heads, block = i / heads;
  const Index first = (PASS == BY_KEY ? block : count_ / heads - 1 - block) * GROUP_ROWS;
  const Index begin = CAUSAL && PASS == BY_KEY ? first / STEP * STEP : 0;
  const Index end = CAUSAL && PASS != BY_KEY ? MIN(keys, first + GROUP_ROWS) : swept_rows;
  LOCAL_ARRAY Index shared_starts[8];
  for (int a = LANE; a < 8; a += THREADS) {
    Index start = 0;
    for (Index d = 0, rest = head; d < rank; ++d) {
      GLOBAL const long* sizes = AS(long, batch) + 17 * d;
      start += rest % (Index)sizes[0] / (Index)sizes[1 + 2 * a] * (Index)sizes[2 + 2 * a];
      rest /= (Index)sizes[0];
    }
    shared_starts[a] = start;
  }
  if (LANE == 0) has_strays = 0;
  BARRIER;
  Index starts[8];
  FOR(a, 8) starts[a] = shared_starts[a];
  T ahead[AHEAD];
  if (begin < end) FETCH(0, begin)

  T totals0[COUNT(DEPTH)], totals1[COUNT(DEPTH)], of_own[3][SIDES];
  Held held0[HELD(DEPTH)], held1[HELD(DEPTH)];
  READ_OWN(totals0, own0, 0, width0)
  hold(held0, totals0, COUNT(DEPTH));
  if (PASS != FORWARD) {
    READ_OWN(totals1, own1, 1, width1)
    hold(held1, totals1, COUNT(DEPTH));
  }
  if (PASS == BY_QUERY) {
    READ_OWN(totals0, result, 6, width1)
    FOR(side, SIDES) {
      const Index line = head * queries + MIN(first + OWN(side), queries - 1);
      T delta = 0;
      ALL_OF(k, COUNT(DEPTH)) if (SIDE(k) == side) delta = fma(totals0[k], totals1[k], delta);
      of_own[PEAK][side] = AS(T, statistics)[2 * line];
      of_own[SHARE][side] = AS(T, statistics)[2 * line + 1];
      of_own[DELTA][side] = over_row(SUM, delta);
      if (first + OWN(side) < queries && COLUMN(0) == 0) AS(T, deltas)[line] = of_own[DELTA][side];
    }
  }

  // A group whose sums are not all finite works them out again, carefully.
  FOR(is_careful, 1 + CORES) {
    ALL_OF(k, COUNT(DEPTH)) totals0[k] = totals1[k] = 0;
    if (PASS == FORWARD) FOR(side, SIDES) of_own[PEAK][side] = LOWEST, of_own[SHARE][side] = 0;
    if (is_careful && begin < end) FETCH(0, begin)
    for (Index from = begin, turn = 0; from < end; from += STEP, turn ^= 1) {
      if (PASS == BY_KEY) FOR(n, AHEAD) if (n * THREADS + LANE < 3 * STEP) of_queries[turn][n * THREADS + LANE] = ahead[n];
#if ALIGNED
      finish_copies();
#endif
      BARRIER;
      if (from + STEP < end) FETCH(turn ^ 1, from + STEP)
      // The threads of a warp decide alike.
      const Index lowest = first + (CORES ? LANE / 32 * 16 : LANE), highest = lowest + (CORES ? 15 : 0);
      if (lowest >= own_rows || (CAUSAL && (PASS == BY_KEY ? from + STEP <= lowest : from > highest))) continue;
      const bool hides = HAS(mask) || from + STEP > swept_rows ||
                         (CAUSAL && (PASS == BY_KEY ? from < highest : from + STEP - 1 > lowest));

      T pairs[COUNT(STEP)];
      uint seen = ~0U;
      multiply_rows(pairs, held0, TILE(turn, 0));
      FOR(k, COUNT(STEP)) pairs[k] *= scale;
      if (hides) FOR(k, COUNT(STEP)) {
        bool sees = QUERY(k) < queries && KEY(k) < keys && (!CAUSAL || KEY(k) <= QUERY(k));
        if (HAS(mask) && sees) {
          const T given = LOAD(mask, PLACE(7, QUERY(k), KEY(k)));
          sees = given != (mask_type == BOOL ? (T)0 : LOWEST);
          if (mask_type != BOOL) pairs[k] += given;
        }
        if (!sees) pairs[k] = LOWEST, seen &= ~(1U << k);
      }

      if (PASS == FORWARD) {
        // A query's totals are rescaled whenever its largest score grows. SHARE sums its weights.
        FOR(side, SIDES) {
          T peak = of_own[PEAK][side];
          FOR(k, COUNT(STEP)) if (SIDE(k) == side) peak = fmax(peak, pairs[k]);
          peak = over_row(MOST, peak);
          const T base = peak == LOWEST ? (T)0 : peak, factor = EXP(of_own[PEAK][side] - base);
          of_own[PEAK][side] = peak;
          of_own[SHARE][side] *= factor;
          ALL_OF(k, COUNT(DEPTH)) if (SIDE(k) == side) totals1[k] *= factor;
          FOR(k, COUNT(STEP)) if (SIDE(k) == side) {
            pairs[k] = EXP(pairs[k] - base);
            of_own[SHARE][side] += pairs[k];
            pairs[k] *= KEEP(k);
          }
        }
        add_rows(totals1, pairs, TILE(turn, 1), seen, is_careful);
        continue;
      }
      T grads[COUNT(STEP)];
      multiply_rows(grads, held1, TILE(turn, 1));
      FOR(k, COUNT(STEP)) {
        const T weight = EXP(pairs[k] - OF_QUERY(PEAK, k)) * OF_QUERY(SHARE, k), keep = KEEP(k);
        grads[k] = weight * (keep * grads[k] - OF_QUERY(DELTA, k));
        pairs[k] = weight * keep;
      }
      add_rows(totals0, grads, TILE(turn, 0), seen, is_careful);
      if (PASS == BY_KEY) add_rows(totals1, pairs, TILE(turn, 1), seen, is_careful);
    }
    if (!CORES || is_careful) break;
    BARRIER;
    bool is_finite = true;
    FOR(k, COUNT(DEPTH)) is_finite &= fabs(totals0[k]) < HIGHEST && fabs(totals1[k]) < HIGHEST;
    if (!is_finite) has_strays = 1;
    BARRIER;
    if (!has_strays) break;
  }

  if (PASS == FORWARD) FOR(side, SIDES) {
    const T total = over_row(SUM, of_own[SHARE][side]), share = total == 0 ? (T)0 : 1 / total;
    const Index line = head * queries + first + OWN(side);
    ALL_OF(k, COUNT(DEPTH)) if (SIDE(k) == side) totals1[k] *= share;
    if (first + OWN(side) < queries && COLUMN(0) == 0) {
      AS(T, statistics)[2 * line] = of_own[PEAK][side] == LOWEST ? (T)0 : of_own[PEAK][side];
      AS(T, statistics)[2 * line + 1] = share;
    }
  }
  if (PASS != FORWARD) {
    ALL_OF(k, COUNT(DEPTH)) totals0[k] *= scale;
    WRITE_OWN(sums0, 4, totals0, width0)
  }
  if (PASS != BY_QUERY) WRITE_OWN(sums1, 5, totals1, width1))";

const std::string& helpers() {
  static const std::string& text =
      *new std::string(std::string(kPhilox).append(kBlocks).append(kArrays));
  return text;
}

}  // namespace

const Source kTiledAttention{Shape::Groups, kBody, helpers()};

}  // namespace plait::gpu
