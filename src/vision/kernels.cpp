#include "vision/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "vision/kernels.cpp"
#include <hwy/foreach_target.h>

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace plait::vision::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// Multiplying wider vectors lowers the clock of some processors, which slows the decoder between
// these loops.
constexpr size_t kVectorBytes = 32;

template <typename T>
using Tag = hn::CappedTag<T, kVectorBytes / sizeof(T)>;

/// Covers [0, count) by `body(tag, first)`. The last vector may overlap the one before.
template <typename T, typename Body>
HWY_INLINE void for_each_vector(int64_t count, const Body& body) {
  constexpr Tag<T> tag;
  constexpr int64_t lanes = hn::MaxLanes(tag);
  if (count < lanes) {
    for (int64_t i = 0; i < count; ++i) body(hn::CappedTag<T, 1>(), i);
    return;
  }
  for (int64_t i = 0; i < count - lanes; i += lanes) body(tag, i);
  body(tag, count - lanes);
}

#if HWY_TARGET == HWY_SCALAR
constexpr Size kTile{1, 1};

HWY_INLINE void transpose_tile(const Pixel* source, int64_t /*source_stride*/, Pixel* result,
                               int64_t /*result_stride*/) {
  *result = *source;
}
#else
constexpr Size kTile{4, hn::MaxLanes(Tag<Pixel>())};

/// Interleaving works within 128 bits, so each such part of the tile is transposed on its own.
HWY_INLINE void transpose_tile(const Pixel* source, int64_t source_stride, Pixel* result,
                               int64_t result_stride) {
  constexpr Tag<Pixel> tag;
  constexpr Tag<uint64_t> pairs;
  const auto row = [&](int64_t y) { return hn::LoadU(tag, source + y * source_stride); };
  const auto store = [&](auto columns, int64_t x) {
    const auto pixels = hn::BitCast(tag, columns);
    if constexpr (kTile.width == 4) {
      hn::StoreU(pixels, tag, result + x * result_stride);
    } else {
      constexpr hn::Half<Tag<Pixel>> half;
      hn::StoreU(hn::LowerHalf(half, pixels), half, result + x * result_stride);
      hn::StoreU(hn::UpperHalf(half, pixels), half, result + (x + 4) * result_stride);
    }
  };
  const auto top_left = hn::BitCast(pairs, hn::InterleaveLower(tag, row(0), row(1)));
  const auto top_right = hn::BitCast(pairs, hn::InterleaveUpper(tag, row(0), row(1)));
  const auto bottom_left = hn::BitCast(pairs, hn::InterleaveLower(tag, row(2), row(3)));
  const auto bottom_right = hn::BitCast(pairs, hn::InterleaveUpper(tag, row(2), row(3)));
  store(hn::InterleaveLower(pairs, top_left, bottom_left), 0);
  store(hn::InterleaveUpper(pairs, top_left, bottom_left), 1);
  store(hn::InterleaveLower(pairs, top_right, bottom_right), 2);
  store(hn::InterleaveUpper(pairs, top_right, bottom_right), 3);
}
#endif

}  // namespace

void filter_rows(const Taps& taps, const Pixel* source, int64_t first_row, int64_t source_stride,
                 int64_t width, Pixel* result, int64_t result_stride) {
  constexpr Tag<int32_t> tag;
  constexpr int64_t lanes = hn::MaxLanes(tag);
  static_assert(kPixelBlock % lanes == 0);
  const auto byte = hn::Set(tag, 255);
  const auto half = hn::Set(tag, 1 << (kWeightBits - 1));
  const auto to_byte = [&](auto sum) {
    return hn::Min(hn::Max(hn::ShiftRight<kWeightBits>(sum), hn::Zero(tag)), byte);
  };
  const int32_t* weights = taps.weights.data();
  for (const Span rows : taps.sources) {
    const Pixel* top = source + (rows.first - first_row) * source_stride;
    for (int64_t x = 0; x < width; x += lanes) {
      auto red = half, green = half, blue = half;
      const auto* next = reinterpret_cast<const int32_t*>(top + x);
      for (int64_t tap = 0; tap < rows.count; ++tap, next += source_stride) {
        const auto pixels = hn::LoadU(tag, next);
        const auto weight = hn::Set(tag, weights[tap]);
        red = hn::Add(red, hn::Mul(hn::And(pixels, byte), weight));
        green = hn::Add(green, hn::Mul(hn::And(hn::ShiftRight<8>(pixels), byte), weight));
        blue = hn::Add(blue, hn::Mul(hn::And(hn::ShiftRight<16>(pixels), byte), weight));
      }
      hn::StoreU(
          hn::Or3(to_byte(red), hn::ShiftLeft<8>(to_byte(green)), hn::ShiftLeft<16>(to_byte(blue))),
          tag, reinterpret_cast<int32_t*>(result + x));
    }
    weights += rows.count;
    result += result_stride;
  }
}

void transpose(const Pixel* source, int64_t source_stride, Size size, Pixel* result,
               int64_t result_stride) {
  const Size tiled{size.height - size.height % kTile.height, size.width - size.width % kTile.width};
  for (int64_t x = 0; x < tiled.width; x += kTile.width) {
    for (int64_t y = 0; y < tiled.height; y += kTile.height) {
      transpose_tile(source + y * source_stride + x, source_stride, result + x * result_stride + y,
                     result_stride);
    }
  }
  for (int64_t y = 0; y < size.height; ++y) {
    for (int64_t x = y < tiled.height ? tiled.width : 0; x < size.width; ++x) {
      result[x * result_stride + y] = source[y * source_stride + x];
    }
  }
}

void reverse(const Pixel* source, int64_t count, Pixel* result) {
  for_each_vector<Pixel>(count, [=](auto tag, int64_t i) HWY_ATTR {
    hn::StoreU(hn::Reverse(tag, hn::LoadU(tag, source + i)), tag,
               result + count - i - hn::Lanes(tag));
  });
}

void split_channels(const uint8_t* source, int64_t pixel_bytes, int64_t count, uint8_t* result,
                    int64_t plane) {
  for_each_vector<uint8_t>(count, [=](auto tag, int64_t i) HWY_ATTR {
    hn::Vec<decltype(tag)> red, green, blue, alpha;
    if constexpr (hn::MaxLanes(tag) == 1) {
      const uint8_t* pixel = source + i * pixel_bytes;
      red = hn::Set(tag, pixel[0]), green = hn::Set(tag, pixel[1]), blue = hn::Set(tag, pixel[2]);
    } else if (pixel_bytes == 3) {
      hn::LoadInterleaved3(tag, source + i * 3, red, green, blue);
    } else {
      hn::LoadInterleaved4(tag, source + i * 4, red, green, blue, alpha);
    }
    hn::StoreU(red, tag, result + i);
    hn::StoreU(green, tag, result + plane + i);
    hn::StoreU(blue, tag, result + 2 * plane + i);
  });
}

void normalize_bytes(const uint8_t* source, int64_t count, float mean, float deviation,
                     float* result) {
  for_each_vector<float>(count, [=](auto tag, int64_t i) HWY_ATTR {
    constexpr hn::Rebind<uint8_t, decltype(tag)> bytes;
    constexpr hn::Rebind<int32_t, decltype(tag)> words;
    const auto value = hn::ConvertTo(tag, hn::PromoteTo(words, hn::LoadU(bytes, source + i)));
#if HWY_NATIVE_FMA
    // With 1 / 255 in two parts, this is the correctly rounded quotient of every byte.
    constexpr float kHigh = 1.0F / 255;
    constexpr auto kLow = static_cast<float>(1.0 / 255 - kHigh);
    const auto unit = hn::MulAdd(value, hn::Set(tag, kHigh), hn::Mul(value, hn::Set(tag, kLow)));
#else
    const auto unit = hn::Div(value, hn::Set(tag, 255.0F));
#endif
    hn::StoreU(hn::Div(hn::Sub(unit, hn::Set(tag, mean)), hn::Set(tag, deviation)), tag,
               result + i);
  });
}

}  // namespace plait::vision::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::vision {

HWY_EXPORT(filter_rows);
HWY_EXPORT(transpose);
HWY_EXPORT(reverse);
HWY_EXPORT(split_channels);
HWY_EXPORT(normalize_bytes);

void filter_rows(const Taps& taps, const Pixel* source, int64_t first_row, int64_t source_stride,
                 int64_t width, Pixel* result, int64_t result_stride) {
  HWY_DYNAMIC_DISPATCH(filter_rows)
  (taps, source, first_row, source_stride, width, result, result_stride);
}

void transpose(const Pixel* source, int64_t source_stride, Size size, Pixel* result,
               int64_t result_stride) {
  HWY_DYNAMIC_DISPATCH(transpose)(source, source_stride, size, result, result_stride);
}

void reverse(const Pixel* source, int64_t count, Pixel* result) {
  HWY_DYNAMIC_DISPATCH(reverse)(source, count, result);
}

void split_channels(const uint8_t* source, int64_t pixel_bytes, int64_t count, uint8_t* result,
                    int64_t plane) {
  HWY_DYNAMIC_DISPATCH(split_channels)(source, pixel_bytes, count, result, plane);
}

void normalize_bytes(const uint8_t* source, int64_t count, float mean, float deviation,
                     float* result) {
  HWY_DYNAMIC_DISPATCH(normalize_bytes)(source, count, mean, deviation, result);
}

}  // namespace plait::vision
#endif
