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
#define BATCH (LANES == 1 ? 1 : 4)

// A lone thread takes long runs of values, and on a CPU doubles cost it little.
#if IS_FLOAT && LANES == 1
typedef double Total;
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

FUNCTION T load(Bytes memory, int type, long i) {
  switch (type) {
    case BOOL: return (T)(AS(uchar, memory)[i] != 0 ? 1 : 0);
    case UINT8: return (T)AS(uchar, memory)[i];
    case INT8: return (T)AS(signed char, memory)[i];
    case INT16: return (T)AS(short, memory)[i];
    case INT32: return (T)AS(int, memory)[i];
    case INT64: return (T)AS(long, memory)[i];
    case FLOAT16: return (T)load_half(memory, i);
    case BFLOAT16: return (T)as_float((int)((uint)AS(ushort, memory)[i] << 16));
    case FLOAT32: return (T)AS(float, memory)[i];
    default: return (T)AS(double, memory)[i];
  }
}

FUNCTION ushort to_bfloat16(float value) {
  const uint word = (uint)as_int(value);
  return (ushort)(value != value ? 0x7fc0 : (word + 0x7fff + ((word >> 16) & 1)) >> 16);
}

FUNCTION void store(Bytes memory, int type, long i, T value) {
  switch (type) {
    case BOOL: AS(uchar, memory)[i] = value != 0 ? 1 : 0; break;
    case UINT8: case INT8: AS(uchar, memory)[i] = (uchar)(int)value; break;
    case INT16: AS(ushort, memory)[i] = (ushort)(int)value; break;
    case INT32: AS(int, memory)[i] = (int)value; break;
    case INT64: AS(long, memory)[i] = (long)value; break;
    case FLOAT16: store_half(memory, i, (float)value); break;
    case BFLOAT16: AS(ushort, memory)[i] = to_bfloat16((float)value); break;
    case FLOAT32: AS(float, memory)[i] = (float)value; break;
    default: AS(double, memory)[i] = (double)value;
  }
}

// Keeps the bits.
FUNCTION void move_element(Bytes to, long i, Bytes from, long j, int type) {
  switch (type) {
    case BOOL: case UINT8: case INT8: AS(uchar, to)[i] = AS(uchar, from)[j]; break;
    case INT32: case FLOAT32: AS(uint, to)[i] = AS(uint, from)[j]; break;
    case INT64: case FLOAT64: AS(ulong, to)[i] = AS(ulong, from)[j]; break;
    default: AS(ushort, to)[i] = AS(ushort, from)[j];
  }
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
  if (pitch == 1 && helpers <= 32) {
    for (int step = helpers / 2; step > 0; step /= 2) value = reduce(how, value, SWAP_IN_WARP(value, step));
    return value;
  }
#endif
#if LANES > 1
  shared[LANE] = value;
  BARRIER;
  for (int step = helpers / 2; step > 0; step /= 2) {
    if (helper < step) shared[LANE] = reduce(how, shared[LANE], shared[LANE + step * pitch]);
    BARRIER;
  }
  value = shared[LANE - helper * pitch];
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
