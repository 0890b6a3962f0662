#include <fmt/core.h>

#include "backends/gpu/target.h"

namespace plait::gpu {
namespace {

// The enumerations follow DType and Reducer.
constexpr std::string_view kPrelude = R"(
enum { BOOL, UINT8, INT8, INT16, INT32, INT64, FLOAT16, BFLOAT16, FLOAT32, FLOAT64 };
enum { NONE, SUM, PRODUCT, LEAST, MOST, LOG_SUM };

#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) < (b) ? (b) : (a))
#define AS(type, x) ((GLOBAL type*)(x))
#define HAS(x) (x##_type >= 0)
#define LOAD(x, i) load(x, x##_type, i)
#define STORE(x, i, value) store(x, x##_type, i, value)
#define ALONG(j, n) for (Index j = helper, end_ = active ? (n) : 0; j < end_; j += helpers)
#define COMBINE(how, value) combine(shared, how, value, helper, helpers, pitch)
#define UNROLL _Pragma("unroll")
#define FOR(k, n) UNROLL for (int k = 0; k < (n); ++k)
#define LOAD_RUN(values, n, x, i) load_run(values, n, x, x##_type, i)
#define STORE_RUN(x, i, values, n) store_run(x, x##_type, i, values, n)

#if HAS_DOUBLE
typedef double Widest;
#else
typedef float Widest;
#endif

// A lone thread takes long runs of values, and on a CPU doubles cost it little.
#if IS_FLOAT && LANES == 1
typedef Widest Total;
#else
typedef T Total;
#endif

#if !IS_FLOAT
FUNCTION T from_bits(ulong bits) { return (T)bits; }
FUNCTION Bits to_bits(T value) { return value; }
#elif WIDTH == 32
FUNCTION T from_bits(ulong bits) { return as_float((int)bits); }
FUNCTION Bits to_bits(T value) { return as_int(value); }
#else
FUNCTION T from_bits(ulong bits) { return as_double((long)bits); }
FUNCTION Bits to_bits(T value) { return as_long(value); }
#endif
#define LARGEST_BITS ((Bits)(~(Unsigned)0 >> 1))

#ifndef pack_bfloat16
FUNCTION uint rounded_bfloat16(float value) {
  const uint word = (uint)as_int(value);
  return value != value ? 0x7fc0 : (word + 0x7fff + ((word >> 16) & 1)) >> 16;
}
#define pack_bfloat16(low, high) (rounded_bfloat16(low) | rounded_bfloat16(high) << 16)
#endif

FUNCTION int size_of_type(int type) {
  return type <= INT8 ? 1 : type == INT32 || type == FLOAT32 ? 4 : type == INT64 || type == FLOAT64 ? 8 : 2;
}

FUNCTION T decode(ulong bits, int type) {
  switch (type) {
    case BOOL: return (T)((uchar)bits != 0 ? 1 : 0);
    case UINT8: return (T)(uchar)bits;
    case INT8: return (T)(signed char)bits;
    case INT16: return (T)(short)bits;
    case INT32: return (T)(int)bits;
    case FLOAT16: return (T)from_float16((ushort)bits);
    case BFLOAT16: return (T)as_float((int)((uint)bits << 16));
    case FLOAT32: return (T)as_float((int)bits);
#if HAS_DOUBLE
    case FLOAT64: return (T)as_double((long)bits);
#endif
    default: return (T)(long)bits;
  }
}

FUNCTION ulong encode(T value, int type) {
  switch (type) {
    case BOOL: return value != 0 ? 1 : 0;
    case UINT8: case INT8: return (uchar)(int)value;
    case INT16: return (ushort)(int)value;
    case INT32: return (uint)(int)value;
    case FLOAT16: return to_float16((float)value);
    case BFLOAT16: return pack_bfloat16((float)value, 0.0f);
    case FLOAT32: return (uint)as_int((float)value);
#if HAS_DOUBLE
    case FLOAT64: return (ulong)as_long((double)value);
#endif
    default: return (ulong)(long)value;
  }
}

FUNCTION ulong load_bits(Bytes memory, int type, long i) {
  switch (size_of_type(type)) {
    case 1: return AS(uchar, memory)[i];
    case 2: return AS(ushort, memory)[i];
    case 4: return AS(uint, memory)[i];
    default: return AS(ulong, memory)[i];
  }
}

FUNCTION void store_bits(Bytes memory, int type, long i, ulong bits) {
  switch (size_of_type(type)) {
    case 1: AS(uchar, memory)[i] = (uchar)bits; break;
    case 2: AS(ushort, memory)[i] = (ushort)bits; break;
    case 4: AS(uint, memory)[i] = (uint)bits; break;
    default: AS(ulong, memory)[i] = bits;
  }
}

FUNCTION T load(Bytes memory, int type, long i) { return decode(load_bits(memory, type, i), type); }
FUNCTION void store(Bytes memory, int type, long i, T value) { store_bits(memory, type, i, encode(value, type)); }
#define move_element(to, i, from, j, type) store_bits(to, type, i, load_bits(from, type, j))

// A run is 1, 2, 4 or 8 neighbours that move in one instruction for each 16 bytes. It is aligned
// to its size, or to 16 bytes.
FUNCTION void load_bit_run(ulong* bits, int count, Bytes memory, int type, long i) {
  const int size = size_of_type(type), bytes = count * size;
  if (count == 1 || bytes < 4) {
    FOR(w, count) bits[w] = load_bits(memory, type, i + w);
    return;
  }
  uint words[16];
  const Bytes start = memory + i * size;
  if (bytes == 4) words[0] = *AS(uint, start);
  if (bytes == 8) {
    const uint2 pair = *AS(uint2, start);
    words[0] = pair.x, words[1] = pair.y;
  }
  FOR(q, bytes / 16) {
    const uint4 four = AS(uint4, start)[q];
    words[4 * q] = four.x, words[4 * q + 1] = four.y, words[4 * q + 2] = four.z, words[4 * q + 3] = four.w;
  }
  FOR(w, count) {
    const uint low = words[w * size / 4] >> (w * size % 4 * 8);
    bits[w] = size == 8 ? (ulong)words[2 * w + 1] << 32 | low : size == 4 ? low : low & ((1U << 8 * size) - 1);
  }
}

FUNCTION void store_words(Bytes start, const uint* words, int bytes) {
  if (bytes == 4) *AS(uint, start) = words[0];
  if (bytes == 8) {
    uint2 pair;
    pair.x = words[0], pair.y = words[1];
    *AS(uint2, start) = pair;
  }
  FOR(q, bytes / 16) {
    uint4 four;
    four.x = words[4 * q], four.y = words[4 * q + 1], four.z = words[4 * q + 2], four.w = words[4 * q + 3];
    AS(uint4, start)[q] = four;
  }
}

FUNCTION void store_bit_run(Bytes memory, int type, long i, const ulong* bits, int count) {
  const int size = size_of_type(type);
  if (count == 1 || count * size < 4) {
    FOR(w, count) store_bits(memory, type, i + w, bits[w]);
    return;
  }
  uint words[16];
  FOR(w, count) {
    const int at = w * size / 4, shift = w * size % 4 * 8;
    words[at] = (shift == 0 ? 0 : words[at]) | (uint)bits[w] << shift;
    if (size == 8) words[at + 1] = (uint)(bits[w] >> 32);
  }
  store_words(memory + i * size, words, count * size);
}

FUNCTION void load_run(T* values, int count, Bytes memory, int type, long i) {
  ulong bits[8];
  load_bit_run(bits, count, memory, type, i);
  FOR(w, count) values[w] = decode(bits[w], type);
}

FUNCTION void store_run(Bytes memory, int type, long i, const T* values, int count) {
  if (type == BFLOAT16 && count > 1) {
    uint words[4];
    FOR(w, count / 2) words[w] = pack_bfloat16((float)values[2 * w], (float)values[2 * w + 1]);
    store_words(memory + 2 * i, words, 2 * count);
    return;
  }
  ulong bits[8];
  FOR(w, count) bits[w] = encode(values[w], type);
  store_bit_run(memory, type, i, bits, count);
}

#if IS_FLOAT
#define ADD(a, b) ((a) + (b))
#define SUBTRACT(a, b) ((a) - (b))
#define MULTIPLY(a, b) ((a) * (b))
#define HIGHEST ((T)INFINITY)
#define LOWEST (-HIGHEST)
#else
#define ADD(a, b) ((T)((Unsigned)(a) + (Unsigned)(b)))
#define SUBTRACT(a, b) ((T)((Unsigned)(a) - (Unsigned)(b)))
#define MULTIPLY(a, b) ((T)((Unsigned)(a) * (Unsigned)(b)))
#define HIGHEST LARGEST_BITS
#define LOWEST (-HIGHEST - 1)
#endif
// NaN wins.
#define LESSER(a, b) ((a) < (b) || (a) != (a) ? (a) : (b))
#define GREATER(a, b) ((a) > (b) || (a) != (a) ? (a) : (b))

FUNCTION Total neutral(int how) {
  return how == SUM ? (T)0 : how == PRODUCT ? (T)1 : how == LEAST ? HIGHEST : LOWEST;
}

FUNCTION Total reduce(int how, Total a, Total b) {
#if IS_FLOAT
  // Equal infinities have no difference.
  if (how == LOG_SUM) return GREATER(a, b) + log1p(exp(a == b ? (Total)0 : -fabs(a - b)));
#endif
  return how == SUM ? ADD(a, b) : how == PRODUCT ? MULTIPLY(a, b)
       : how == LEAST ? LESSER(a, b) : GREATER(a, b);
}

FUNCTION Total combine(LOCAL Total* shared, int how, Total value, int helper, int helpers, int pitch) {
#ifdef SWAP_IN_WARP
  const int in_warp = MIN(helpers, MAX(32 / pitch, 1));
  for (int step = in_warp / 2; step > 0; step /= 2) value = reduce(how, value, SWAP_IN_WARP(value, step * pitch));
  if (in_warp == helpers) return value;
  shared[LANE] = value;
  BARRIER;
  value = shared[LANE - helper * pitch];
  for (int other = in_warp; other < helpers; other += in_warp) {
    value = reduce(how, value, shared[LANE + (other - helper) * pitch]);
  }
  BARRIER;
#elif LANES > 1
  // Two rounds and not a tree, since some compilers take minutes over barriers within loops.
  LOCAL Total* team = shared + LANE - helper * pitch;
  shared[LANE] = value;
  BARRIER;
  if (helper < 16) {
    for (int other = helper + 16; other < helpers; other += 16) value = reduce(how, value, team[other * pitch]);
    shared[LANE] = value;
  }
  BARRIER;
  value = team[0];
  for (int other = 1; other < MIN(helpers, 16); ++other) value = reduce(how, value, team[other * pitch]);
  BARRIER;
#endif
  return value;
}
)";

}  // namespace

std::string prelude(DType compute, int lanes) {
  const bool is_float = is_floating_point(compute);
  const bool is_wide = itemsize(compute) == 8;
  const char* integer = is_wide ? "long" : "int";
  const char* real = is_wide ? "double" : "float";
  return fmt::format(
      "#define LANES {0}\n#define IS_FLOAT {1:d}\n#define WIDTH {2}\ntypedef {3} T;\n"
      "typedef {4} Bits;\ntypedef u{4} Unsigned;\n{5}",
      lanes, is_float, 8 * itemsize(compute), is_float ? real : integer, integer, kPrelude);
}

}  // namespace plait::gpu
