// A whole device for plait, from outside its tree. It computes on the host, one element at a time.
//
//     plait.load_device("libtoy_device.so")
//     model.to("toy")
//
// Memory, copies and Loops are all that a device needs. The matrix product shows how to add a
// kernel.

#include <plait/plugin.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <numeric>
#include <type_traits>
#include <vector>

namespace {

using plait::Dims;
using plait::DType;
using plait::Opcode;
using plait::Reducer;
namespace plugin = plait::plugin;

/// Addresses are not the host's pointers, just as on real hardware.
constexpr plugin::Address kAddressTag = plugin::Address{1} << 62;
constexpr int64_t kMemoryBytes = int64_t{1} << 30;

void* pointer(plugin::Address address) {
  return reinterpret_cast<void*>(address - kAddressTag);  // NOLINT(performance-no-int-to-ptr)
}

/// Calls `use` with a reference to an element.
auto with_element(plugin::Address array, DType dtype, int64_t index, const auto& use) {
  const auto as = [&]<typename T>(T /*type*/) {
    return use(static_cast<T*>(pointer(array))[index]);
  };
  switch (dtype) {
    case DType::Bool:
      return as(bool{});
    case DType::UInt8:
      return as(uint8_t{});
    case DType::Int8:
      return as(int8_t{});
    case DType::Int16:
      return as(int16_t{});
    case DType::Int32:
      return as(int32_t{});
    case DType::Int64:
      return as(int64_t{});
    case DType::Float16:
      return as(plait::Float16{});
    case DType::BFloat16:
      return as(plait::BFloat16{});
    case DType::Float32:
      return as(float{});
    default:
      return as(double{});
  }
}

template <typename T>
T load(plugin::Address array, DType dtype, int64_t index) {
  return with_element(array, dtype, index, [](auto element) { return static_cast<T>(element); });
}

void store(plugin::Address array, DType dtype, int64_t index, auto value) {
  with_element(array, dtype, index, [&]<typename T>(T& element) {
    constexpr bool kWraps = std::is_integral_v<T> && !std::is_same_v<T, bool>;
    using Through =
        std::conditional_t<std::is_class_v<T>, float, std::conditional_t<kWraps, int64_t, T>>;
    element = T(static_cast<Through>(value));
  });
}

/// By bisection, on the complement where that has more digits.
double inverse_erf(double x, double complement) {
  if (!(complement > 0)) return complement == 0 ? x * INFINITY : NAN;
  double low = 0;
  double high = std::min(28.0, std::abs(x) / complement);
  for (int step = 0; step < 64; ++step) {
    const double middle = (low + high) / 2;
    const bool is_short =
        complement < 0.5 ? std::erfc(middle) > complement : std::erf(middle) < std::abs(x);
    (is_short ? low : high) = middle;
  }
  return std::copysign(low, x);
}

/// Steps up to where the first terms of the asymptotic series are enough.
double polygamma(double x, double order) {
  if (x < -1e6 || std::isnan(x)) return NAN;
  double sum = 0;
  while (x < 300) sum += std::pow(x++, -order - 1);
  const double s = order + 1;
  const double terms = 0.5 + s / (12 * x) - s * (s + 1) * (s + 2) / (720 * x * x * x);
  sum += std::pow(x, -s) * terms + (order == 0 ? -std::log(x) : std::pow(x, -order) / order);
  return (std::fmod(order, 2) == 1 ? 1 : -1) * std::tgamma(s) * sum;
}

template <std::floating_point T>
T arithmetic(Opcode opcode, T a, T b, T c) {
  switch (opcode) {
    case Opcode::Neg:
      return -a;
    case Opcode::Abs:
      return std::abs(a);
    case Opcode::Floor:
      return std::floor(a);
    case Opcode::Ceil:
      return std::ceil(a);
    case Opcode::Trunc:
      return std::trunc(a);
    case Opcode::Round:
      return std::nearbyint(a);
    case Opcode::Sqrt:
      return std::sqrt(a);
    case Opcode::Exp:
      return std::exp(a);
    case Opcode::Exp2:
      return std::exp2(a);
    case Opcode::Expm1:
      return std::expm1(a);
    case Opcode::Log:
      return std::log(a);
    case Opcode::Log1p:
      return std::log1p(a);
    case Opcode::Log2:
      return std::log2(a);
    case Opcode::Log10:
      return std::log10(a);
    case Opcode::Sin:
      return std::sin(a);
    case Opcode::Cos:
      return std::cos(a);
    case Opcode::Tanh:
      return std::tanh(a);
    case Opcode::Erf:
      return std::erf(a);
    case Opcode::Erfc:
      return std::erfc(a);
    case Opcode::Lgamma:
      return std::lgamma(a);
    case Opcode::ToFloat16:
      return plait::Float16(static_cast<float>(a));
    case Opcode::ToBFloat16:
      return plait::BFloat16(static_cast<float>(a));
    case Opcode::Atan2:
      return std::atan2(a, b);
    case Opcode::Erfinv:
      return static_cast<T>(inverse_erf(a, b));
    case Opcode::Polygamma:
      return static_cast<T>(polygamma(a, b));
    case Opcode::Add:
      return a + b;
    case Opcode::Sub:
      return a - b;
    case Opcode::Mul:
      return a * b;
    case Opcode::Div:
      return a / b;
    case Opcode::Fmod:
      return std::fmod(a, b);
    case Opcode::Pow:
      return std::pow(a, b);
    case Opcode::And:
      return a != 0 && b != 0;
    case Opcode::Or:
      return a != 0 || b != 0;
    case Opcode::Xor:
      return a != b;
    case Opcode::CopySign:
      return std::copysign(a, b);
    default:
      return std::fma(a, b, c);
  }
}

/// In unsigned numbers, which wrap around.
template <std::integral T>
T arithmetic(Opcode opcode, T a, T b, T c) {
  using Bits = std::make_unsigned_t<T>;
  constexpr Bits kWidth = 8 * sizeof(T);
  const auto size = [](T value) { return value < 0 ? -Bits(value) : Bits(value); };
  if ((opcode == Opcode::Div || opcode == Opcode::Fmod) && b == 0) {
    throw plait::Error("ZeroDivisionError: integer division or remainder by zero");
  }
  switch (opcode) {
    case Opcode::Neg:
      return T(-Bits(a));
    case Opcode::Abs:
      return T(size(a));
    case Opcode::Add:
      return T(Bits(a) + Bits(b));
    case Opcode::Sub:
      return T(Bits(a) - Bits(b));
    case Opcode::Mul:
      return T(Bits(a) * Bits(b));
    case Opcode::Div:
      return b == -1 ? T(-Bits(a)) : a / b;
    case Opcode::Fmod:
      return b == -1 ? 0 : a % b;
    case Opcode::Pow: {
      Bits result = b < 0 && size(a) != 1 ? 0 : 1;
      for (Bits left = b, factor = a; left != 0; left >>= 1, factor *= factor) {
        if (left % 2 == 1) result *= factor;
      }
      return T(result);
    }
    case Opcode::And:
      return a & b;
    case Opcode::Or:
      return a | b;
    case Opcode::Xor:
      return a ^ b;
    case Opcode::CopySign:
      return T(b < 0 ? -size(a) : size(a));
    case Opcode::ShiftLeft:
      return Bits(b) < kWidth ? T(Bits(a) << b) : 0;
    case Opcode::ShiftRight:
      return a >> std::min<Bits>(b, kWidth - 1);
    case Opcode::Gcd:
      return T(std::gcd(size(a), size(b)));
    case Opcode::Fma:
      return T(Bits(a) * Bits(b) + Bits(c));
    default:
      return a;  // the roundings
  }
}

template <typename T>
T evaluate(Opcode opcode, T a, T b, T c = 0) {
  switch (opcode) {
    case Opcode::Min:
      return a < b || std::isnan(a) ? a : b;
    case Opcode::Max:
      return a > b || std::isnan(a) ? a : b;
    case Opcode::Less:
      return a < b;
    case Opcode::LessEqual:
      return a <= b;
    case Opcode::Equal:
      return a == b;
    case Opcode::NotEqual:
      return a != b;
    case Opcode::Select:
      return a != 0 ? b : c;
    default:
      return arithmetic(opcode, a, b, c);
  }
}

/// Where element `number` of `shape`, in row-major order, lies under `strides`.
int64_t offset_of(int64_t number, const Dims& shape, const Dims& strides) {
  int64_t offset = 0;
  for (size_t d = shape.size(); d-- > 0; number /= shape[d])
    offset += number % shape[d] * strides[d];
  return offset;
}

template <typename T>
void run_loop(const plugin::Loop& loop) {
  using Total = std::conditional_t<std::is_integral_v<T>, T, double>;
  constexpr std::array kCombine = {Opcode::Add, Opcode::Add, Opcode::Mul, Opcode::Min, Opcode::Max};
  const int64_t length = Dims(loop.shape.begin() + loop.kept, loop.shape.end()).product();
  std::vector<T> values(loop.program.instructions.size());
  Total total = 0;
  for (int64_t i = 0; i < loop.shape.product(); ++i) {
    for (size_t s = 0; s < values.size(); ++s) {
      const auto& [opcode, arguments, constant] = loop.program.instructions[s];
      if (opcode == Opcode::Constant) {
        values[s] = static_cast<T>(constant);
      } else if (opcode == Opcode::Input) {
        const plugin::Argument& input = loop.inputs[arguments[0]];
        values[s] = input.number ? input.number->as<T>()
                                 : load<T>(input.address, input.dtype,
                                           offset_of(i, loop.shape, input.strides));
      } else {
        values[s] =
            evaluate(opcode, values[arguments[0]], values[arguments[1]], values[arguments[2]]);
      }
    }
    for (size_t k = 0; k < loop.outputs.size(); ++k) {
      const Total value = values[loop.program.outputs[k]];
      total = i % length == 0 ? value
                              : evaluate(kCombine[static_cast<size_t>(loop.reducer)], total, value);
      const plugin::Argument& output = loop.outputs[k];
      if ((i + 1) % length == 0) {
        store(output.address, output.dtype, offset_of(i, loop.shape, output.strides),
              static_cast<T>(total));
      }
    }
  }
}

/// The result is `a b + bias`, for batches of matrices that broadcast.
void multiply(const plugin::Kernel& kernel) {
  const plugin::Array& result = kernel.outputs[0];
  const plugin::Array& bias = kernel.inputs[2];
  const size_t rank = result.shape.size();
  int64_t depth = 0;
  // The strides along the result's dimensions, and last along the sum.
  const auto strides_of = [&](const plugin::Array& factor, bool sums_last) {
    Dims strides = Dims::filled(rank + 1, 0);
    const size_t own = factor.shape.size();
    for (size_t d = 0; d + 2 < own; ++d) {
      if (factor.shape[d] != 1) strides[rank - own + d] = factor.strides[d];
    }
    depth = factor.shape[sums_last ? own - 1 : own - 2];
    strides[rank] = factor.strides[sums_last ? own - 1 : own - 2];
    strides[&factor == kernel.inputs.data() ? rank - 2 : rank - 1] =
        factor.strides[sums_last ? own - 2 : own - 1];
    return strides;
  };
  const plugin::Array& a = kernel.inputs[0];
  const plugin::Array& b = kernel.inputs[1];
  const Dims a_strides = strides_of(a, !kernel.attributes.number("transpose_a").as<bool>());
  const Dims b_strides = strides_of(b, kernel.attributes.number("transpose_b").as<bool>());
  for (int64_t i = 0; i < result.shape.product(); ++i) {
    const int64_t column = i % result.shape.back();
    double sum =
        bias.defined ? load<double>(bias.address, bias.dtype, column * bias.strides[0]) : 0;
    const int64_t in_a = offset_of(i, result.shape, a_strides);
    const int64_t in_b = offset_of(i, result.shape, b_strides);
    for (int64_t k = 0; k < depth; ++k) {
      sum += load<double>(a.address, a.dtype, in_a + k * a_strides[rank]) *
             load<double>(b.address, b.dtype, in_b + k * b_strides[rank]);
    }
    store(result.address, result.dtype, offset_of(i, result.shape, result.strides), sum);
  }
}

/// It does each piece of work at once, so the default events suit it.
class ToyStream final : public plugin::Stream {
 public:
  void upload(plugin::Address destination, const void* source, size_t bytes) override {
    std::memcpy(pointer(destination), source, bytes);
  }
  void download(void* destination, plugin::Address source, size_t bytes) override {
    std::memcpy(destination, pointer(source), bytes);
  }
  void run(const plugin::Loop& loop, plugin::Services& /*services*/) override {
    if (loop.compute == DType::Int32) return run_loop<int32_t>(loop);
    if (loop.compute == DType::Int64) return run_loop<int64_t>(loop);
    loop.compute == DType::Float32 ? run_loop<float>(loop) : run_loop<double>(loop);
  }
  void run_kernel(const plugin::Kernel& kernel, plugin::Services& /*services*/) override {
    multiply(kernel);
  }
};

class ToyDevice final : public plugin::Accelerator {
 public:
  plugin::Properties properties() override { return {.name = "Toy", .total_memory = kMemoryBytes}; }
  std::unique_ptr<plugin::Stream> make_stream() override { return std::make_unique<ToyStream>(); }
  bool has_kernel(std::string_view name, DType dtype) override {
    return name == "matmul" && is_floating_point(dtype);
  }

  plugin::Address allocate(size_t bytes) override {
    void* block = bytes <= kMemoryBytes ? std::malloc(bytes) : nullptr;
    return block == nullptr ? 0 : reinterpret_cast<plugin::Address>(block) + kAddressTag;
  }
  void free(plugin::Address block) override { std::free(pointer(block)); }
};

class ToyDriver final : public plugin::Driver {
 public:
  std::string_view name() const override { return "toy"; }
  int count() override { return 2; }
  std::unique_ptr<plugin::Accelerator> open(int /*index*/) override {
    return std::make_unique<ToyDevice>();
  }
};

}  // namespace

PLAIT_PLUGIN(ToyDriver)
