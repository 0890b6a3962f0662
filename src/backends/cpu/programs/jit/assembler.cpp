#include "backends/cpu/programs/jit/assembler.h"

#include <algorithm>
#include <bit>
#include <map>
#include <span>

#include "backends/cpu/simd/coefficients.h"
#include "plait/runtime.h"

#if defined(__x86_64__)
#include <xbyak/xbyak.h>
#endif

namespace plait::cpu::jit {
namespace {

/// Those that take many of the processor's instructions.
bool is_series(Opcode opcode) { return opcode == Opcode::Exp || opcode == Opcode::Erf; }

}  // namespace

bool can_assemble(Opcode opcode, DType compute) {
  if (opcode == Opcode::ToFloat16 || opcode == Opcode::ToBFloat16 || is_series(opcode)) {
    return compute == DType::Float32;
  }
  if (opcode == Opcode::Fmod || opcode == Opcode::Pow || needs_integers(opcode)) return false;
  return opcode == Opcode::Sqrt || !needs_floats(opcode);
}

bool can_store(DType dtype, DType compute) {
  return dtype == compute ||
         (compute == DType::Float32 && (dtype == DType::Bool || is_half(dtype)));
}

bool can_load(DType dtype, DType compute) {
  return can_store(dtype, compute) || (compute == DType::Float32 && dtype == DType::UInt8);
}

Target native_target() {
  // Highway's targets of these names include FMA, F16C and BMI2, and for AVX-512 also BW, DQ and
  // VL.
  static const Target target = cpu_capability() == "AVX512" ? Target::Avx512
                               : cpu_capability() == "AVX2" ? Target::Avx2
                                                            : Target::None;
  return target;
}

#if !defined(__x86_64__)

MachineLoop assemble(const LoopSpec& /*spec*/, Target /*target*/) { return {}; }

#else

namespace {

/// Which values share a place, since they are not live at the same time.
struct Allocation {
  explicit Allocation(const LoopSpec& spec) : places(spec.program.instructions.size()) {
    const std::vector<Instruction>& steps = spec.program.instructions;
    std::vector<size_t> last_use(steps.size());
    for (size_t i = 0; i < steps.size(); ++i) {
      for (int a = 0; a < arity(steps[i].opcode); ++a) last_use[steps[i].arguments[a]] = i;
      is_hoisted.push_back(steps[i].opcode == Opcode::Input &&
                           spec.inputs[steps[i].arguments[0]].pace != Pace::Dense);
    }
    for (const int16_t output : spec.program.outputs) last_use[output] = steps.size();
    std::vector<bool> is_taken;
    for (size_t i = 0; i < steps.size(); ++i) {
      if (is_hoisted[i]) {
        places[i] = hoisted++;
        continue;
      }
      for (int a = 0; a < arity(steps[i].opcode); ++a) {
        const int16_t argument = steps[i].arguments[a];
        if (last_use[argument] == i && !is_hoisted[argument]) is_taken[places[argument]] = false;
      }
      places[i] =
          static_cast<int>(std::find(is_taken.begin(), is_taken.end(), false) - is_taken.begin());
      moving = std::max(moving, places[i] + 1);
      is_taken.resize(moving);
      is_taken[places[i]] = true;
    }
  }

  /// For each instruction. Those that are loaded before a row's loop count separately.
  std::vector<int> places;
  std::vector<bool> is_hoisted;
  int moving = 0;
  int hoisted = 0;
};

// An instruction in its form for floats or for doubles.
#define PLAIT_FLOATS(name, ...) (is_double_ ? name##pd(__VA_ARGS__) : name##ps(__VA_ARGS__))

/// rdi has the cursors, rsi the rows that are left, rdx the number of columns, and rcx the column.
class Assembler final : public Xbyak::CodeGenerator {
 public:
  Assembler(const LoopSpec& spec, Target target)
      : CodeGenerator(most_bytes(spec), Xbyak::DontSetProtectRWE),
        spec_(spec),
        allocation_(spec),
        is_wide_(target == Target::Avx512),
        is_double_(spec.compute == DType::Float64),
        vector_bytes_(is_wide_ ? 64 : 32),
        lanes_(vector_bytes_ / (is_double_ ? 8 : 4)),
        registers_((is_wide_ ? 32 : 16) - kScratch) {
    // Several vectors at once hide the latency of a chain of instructions.
    while (unroll_ > 1 &&
           allocation_.moving * unroll_ + std::min(allocation_.hoisted, 4) > registers_) {
      unroll_ /= 2;
    }
    setDefaultJmpNEAR(true);
    emit_function();
    for (auto& [bits, label] : constants_) {
      align(vector_bytes_);
      L(label);
      for (int i = 0; i < vector_bytes_ / 8; ++i) dq(bits);
    }
    setProtectModeRE();
  }

 private:
  using Vector = Xbyak::Ymm;
  using Xmm = Xbyak::Xmm;

  /// How much of a vector a load or a store touches.
  enum class Width : uint8_t { Whole, Masked, One };

  /// The first three hold arguments that lie on the stack, and the last an intermediate.
  static constexpr int kScratch = 4;
  static constexpr int kMostUnroll = 4;
  // Predicates of vcmpps.
  static constexpr uint8_t kEqual = 0;
  static constexpr uint8_t kUnordered = 3;
  static constexpr uint8_t kNotEqual = 4;
  static constexpr uint8_t kLess = 17;
  static constexpr uint8_t kLessEqual = 18;

  static size_t most_bytes(const LoopSpec& spec) {
    size_t for_each_copy = 160 * spec.outputs.size();
    for (const Instruction& step : spec.program.instructions) {
      for_each_copy += is_series(step.opcode) ? 640 : 160;
    }
    return 1024 + (kMostUnroll + 3) * for_each_copy;
  }

  Vector vector(int index) const {
    return is_wide_ ? Vector(index, Xbyak::Operand::ZMM, 512) : Vector(index);
  }
  /// The lower half of a vector.
  Xmm half(const Vector& whole) const {
    return is_wide_ ? Xmm(Xbyak::Operand::YMM, whole.getIdx()) : Xmm(whole.getIdx());
  }

  Xbyak::Address words(uint32_t bits) { return ptr[rip + constants_[bits * 0x100000001ULL]]; }
  Xbyak::Address number(double value) {
    return is_double_ ? ptr[rip + constants_[std::bit_cast<uint64_t>(value)]]
                      : words(std::bit_cast<uint32_t>(static_cast<float>(value)));
  }
  Xbyak::Address all_but_sign() {
    return is_double_ ? ptr[rip + constants_[INT64_MAX]] : words(INT32_MAX);
  }

  /// The places below `registers_` are registers, and the others lie on the stack.
  int place(size_t value, int copy) const {
    const int own = allocation_.places[value];
    return allocation_.is_hoisted[value] ? allocation_.moving * unroll_ + own
                                         : own * unroll_ + copy;
  }
  Xbyak::Address stack(int place) const {
    return ptr[rsp + static_cast<size_t>(place - registers_) * vector_bytes_];
  }
  Vector fetch(int place, int scratch) {
    if (place < registers_) return vector(kScratch + place);
    vmovaps(vector(scratch), stack(place));
    return vector(scratch);
  }
  /// `compute` writes the register that it is given.
  void define(int place, const auto& compute) {
    compute(vector(place < registers_ ? kScratch + place : 0));
    if (place >= registers_) vmovaps(stack(place), vector(0));
  }

  void emit_function() {
    const int spilled = allocation_.moving * unroll_ + allocation_.hoisted - registers_;
    push(rbp);
    mov(rbp, rsp);
    and_(rsp, -vector_bytes_);
    if (spilled > 0) sub(rsp, spilled * vector_bytes_);
    load_hoisted(Pace::Uniform);
    const Xbyak::Label row = L();
    load_hoisted(Pace::PerRow);
    xor_(ecx, ecx);
    emit_columns(unroll_, Width::Whole);
    if (unroll_ > 1) emit_columns(1, Width::Whole);
    is_wide_ ? emit_masked_end() : emit_columns(1, Width::One);
    for (size_t i = 0; i < spec_.inputs.size() + spec_.outputs.size(); ++i) {
      if (i < spec_.inputs.size() && spec_.inputs[i].pace == Pace::Uniform) continue;
      mov(rax, ptr[rdi + i * sizeof(Cursor) + offsetof(Cursor, row_stride)]);
      add(ptr[rdi + i * sizeof(Cursor)], rax);
    }
    dec(rsi);
    jnz(row);
    vzeroupper();
    leave();
    ret();
  }

  void load_hoisted(Pace pace) {
    for (size_t i = 0; i < allocation_.places.size(); ++i) {
      const int16_t operand = spec_.program.instructions[i].arguments[0];
      if (!allocation_.is_hoisted[i] || spec_.inputs[operand].pace != pace) continue;
      mov(rax, ptr[rdi + operand * sizeof(Cursor)]);
      define(place(i, 0), [&](const Vector& to) {
        load(to, rax, spec_.inputs[operand].dtype, Width::One);
        is_double_ ? vbroadcastsd(to, Xmm(to.getIdx())) : vbroadcastss(to, Xmm(to.getIdx()));
      });
    }
  }

  /// Goes on for as long as the columns last.
  void emit_columns(int copies, Width width) {
    Xbyak::Label test;
    jmp(test);
    const Xbyak::Label body = L();
    emit_body(copies, width);
    mov(rcx, r8);
    L(test);
    lea(r8, ptr[rcx + (width == Width::One ? 1 : copies * lanes_)]);
    cmp(r8, rdx);
    jle(body);
  }

  void emit_masked_end() {
    Xbyak::Label done;
    mov(r8, rdx);
    sub(r8, rcx);
    jz(done);
    mov(eax, -1);
    bzhi(eax, eax, r8d);
    kmovw(k1, eax);
    emit_body(1, Width::Masked);
    L(done);
  }

  /// All loads come before all stores, so that an output may be an input.
  void emit_body(int copies, Width width) {
    const auto element = [&](DType dtype, int copy) {
      const auto size = static_cast<int>(itemsize(dtype));
      return rax + rcx * size + static_cast<size_t>(copy) * lanes_ * size;
    };
    const std::vector<Instruction>& steps = spec_.program.instructions;
    for (size_t i = 0; i < steps.size(); ++i) {
      if (allocation_.is_hoisted[i]) continue;
      const Instruction& step = steps[i];
      if (step.opcode == Opcode::Input) mov(rax, ptr[rdi + step.arguments[0] * sizeof(Cursor)]);
      for (int copy = 0; copy < copies; ++copy) {
        define(place(i, copy), [&](const Vector& to) {
          if (step.opcode == Opcode::Input) {
            const DType dtype = spec_.inputs[step.arguments[0]].dtype;
            return load(to, element(dtype, copy), dtype, width);
          }
          std::array<Vector, 3> arguments;
          for (int a = 0; a < arity(step.opcode); ++a)
            arguments[a] = fetch(place(step.arguments[a], copy), a);
          compute(step.opcode, to, arguments[0], arguments[1], arguments[2]);
        });
      }
    }
    for (size_t k = 0; k < spec_.outputs.size(); ++k) {
      mov(rax, ptr[rdi + (spec_.inputs.size() + k) * sizeof(Cursor)]);
      for (int copy = 0; copy < copies; ++copy) {
        const DType dtype = spec_.outputs[k];
        store(element(dtype, copy), fetch(place(spec_.program.outputs[k], copy), 0), dtype, width);
      }
    }
  }

  void load(const Vector& to, const Xbyak::RegExp& from, DType dtype, Width width) {
    const Xmm low(to.getIdx());
    const Vector kept = width == Width::Masked ? to | k1 | T_z : to;
    if (dtype == spec_.compute) {
      if (width != Width::One) return PLAIT_FLOATS(vmovu, kept, ptr[from]);
      return is_double_ ? vmovsd(low, ptr[from]) : vmovss(low, ptr[from]);
    }
    if (width == Width::One) {
      movzx(r9d, is_half(dtype) ? word[from] : byte[from]);
      vmovd(low, r9d);
      if (dtype == DType::Float16) return vcvtph2ps(low, low);
    } else if (dtype == DType::Float16) {
      return vcvtph2ps(kept, ptr[from]);
    } else {
      is_half(dtype) ? vpmovzxwd(kept, ptr[from]) : vpmovzxbd(kept, ptr[from]);
    }
    if (dtype == DType::BFloat16) return vpslld(to, to, 16);
    // Borrowed memory may spell true as any byte but zero.
    if (dtype == DType::Bool) vpminud(to, to, words(1));
    vcvtdq2ps(to, to);
  }

  void store(const Xbyak::RegExp& to, const Vector& value, DType dtype, Width width) {
    const Xbyak::Address memory = width == Width::Masked ? ptr[to] | k1 : ptr[to];
    const Vector narrow = vector(3);
    const Xmm low(narrow.getIdx());
    if (dtype == spec_.compute) {
      if (width != Width::One) return PLAIT_FLOATS(vmovu, memory, value);
      return is_double_ ? vmovsd(memory, Xmm(value.getIdx())) : vmovss(memory, Xmm(value.getIdx()));
    }
    if (dtype == DType::Bool && is_wide_) {
      vcmpps(k2, value, number(0), kNotEqual);
      vmovdqu8(low | k2 | T_z, words(0x01010101));
      return vmovdqu8(memory, low);
    }
    if (dtype == DType::Float16) {
      vcvtps2ph(half(narrow), value, 0);
    } else if (dtype == DType::BFloat16) {
      round_to_bfloat16(narrow, value);
      vpsrld(narrow, narrow, 16);
      pack_words(narrow);
    } else {
      vcmpps(narrow, value, number(0), kNotEqual);
      vpsrld(narrow, narrow, 31);
      pack_words(narrow);
      vpackuswb(low, low, low);
      return width == Width::One ? vpextrb(memory, low, 0) : vmovq(memory, low);
    }
    if (width == Width::One) return vpextrw(memory, low, 0);
    is_wide_ ? vmovdqu16(memory, half(narrow)) : vmovdqu(memory, low);
  }

  /// To the nearest, with ties to even, in the high half of each lane. `to` is not `value`.
  void round_to_bfloat16(const Vector& to, const Vector& value) {
    if (is_wide_) {
      vptestmd(k2, value, words(0x10000));
      vpaddd(to, value, words(0x7FFF));
      vpaddd(to | k2, value, words(0x8000));
      vcmpps(k2, value, value, kUnordered);
      return vmovaps(to | k2, words(0x7FC00000));
    }
    vpsrld(to, value, 16);
    vandps(to, to, words(1));
    vpaddd(to, to, words(0x7FFF));
    vpaddd(to, to, value);
    vmovaps(vector(1), words(0x7FC00000));
    choose(to, kUnordered, value, value, vector(1), to, vector(2));
  }

  void pack_words(const Vector& lanes) {
    if (is_wide_) return vpmovdw(half(lanes), lanes);
    vextracti128(xmm2, lanes, 1);
    vpackusdw(half(lanes), half(lanes), xmm2);
  }

  /// `to` gets `yes` where the predicate holds for `a` and `b`, and otherwise `no`.
  void choose(const Vector& to, uint8_t predicate, const Vector& a, const Xbyak::Operand& b,
              const Vector& yes, const Vector& no, const Vector& spare) {
    if (is_wide_) {
      PLAIT_FLOATS(vcmp, k2, a, b, predicate);
      return PLAIT_FLOATS(vblendm, to | k2, no, yes);
    }
    PLAIT_FLOATS(vcmp, spare, a, b, predicate);
    PLAIT_FLOATS(vblendv, to, no, yes, spare);
  }

  void compare(const Vector& to, const Vector& a, const Vector& b, uint8_t predicate) {
    if (is_wide_) {
      PLAIT_FLOATS(vcmp, k2, a, b, predicate);
      return PLAIT_FLOATS(vmova, to | k2 | T_z, number(1));
    }
    PLAIT_FLOATS(vcmp, to, a, b, predicate);
    vandps(to, to, number(1));
  }

  /// `direction` is 0 for the nearest, 1 for down, 2 for up and 3 for towards zero.
  void round(const Vector& to, const Vector& a, uint8_t direction) {
    const uint8_t quietly = 8 | direction;
    is_wide_ ? PLAIT_FLOATS(vrndscale, to, a, quietly) : PLAIT_FLOATS(vround, to, a, quietly);
  }

  void multiply_add(const Vector& to, const Vector& a, const Vector& b, const Vector& c) {
    if (to.getIdx() == a.getIdx()) return PLAIT_FLOATS(vfmadd213, to, b, c);
    if (to.getIdx() == b.getIdx()) return PLAIT_FLOATS(vfmadd213, to, a, c);
    if (to.getIdx() != c.getIdx()) vmovaps(to, c);
    PLAIT_FLOATS(vfmadd231, to, a, b);
  }

  /// `to` is not `x`.
  void polynomial(const Vector& to, const Vector& x, std::span<const float> coefficients) {
    vmovaps(to, number(coefficients[0]));
    for (const float coefficient : coefficients.subspan(1)) vfmadd213ps(to, x, number(coefficient));
  }

  /// The steps of `vector_exp`.
  void exponential(const Vector& to, const Vector& x) {
    using namespace exp_numbers;
    const Vector rest = vector(1);
    const Vector n = vector(2);
    vmovaps(rest, number(kLowest));
    vmaxps(rest, rest, x);
    vmovaps(n, number(kHighest));
    vminps(rest, n, rest);
    vmovaps(n, number(kRounder));
    vfmadd231ps(n, rest, number(kInverseLog2));
    vsubps(n, n, number(kRounder));
    for (const float part : kMinusLog2) vfmadd231ps(rest, n, number(part));
    polynomial(to, rest, kSeries);
    if (is_wide_) return vscalefps(to, to, n);
    const Vector half = vector(3);
    vcvttps2dq(n, n);
    vpsrad(half, n, 1);
    vpsubd(n, n, half);
    for (const Vector& exponent : {half, n}) {
      vpaddd(exponent, exponent, words(127));
      vpslld(exponent, exponent, 23);
      vmulps(to, to, exponent);
    }
  }

  /// The steps of `vector_erf`.
  void error_function(const Vector& to, const Vector& x) {
    using namespace erf_numbers;
    const Vector size = vector(1);
    const Vector far = vector(2);
    const Vector near = vector(3);
    vandps(size, x, all_but_sign());
    vminps(size, size, number(kHighest));
    vmulps(far, size, size);
    polynomial(near, far, kNear);
    vmulps(near, near, size);
    vsubps(size, size, number(1));
    polynomial(far, size, kFar);
    vmulps(far, far, far);
    vmulps(far, far, far);
    vfnmadd213ps(far, far, number(1));
    choose(far, kLess, size, number(0), near, far, size);
    vandps(near, x, number(-0.0));
    vorps(far, far, near);
    choose(to, kUnordered, x, x, x, far, size);
  }

  /// `to` may be any of the arguments.
  void compute(Opcode opcode, const Vector& to, const Vector& a, const Vector& b, const Vector& c) {
    const Vector spare = vector(3);
    // clang-format off
    switch (opcode) {
      case Opcode::Neg: return vxorps(to, a, number(-0.0));
      case Opcode::Abs: return vandps(to, a, all_but_sign());
      case Opcode::Round: return round(to, a, 0);
      case Opcode::Floor: return round(to, a, 1);
      case Opcode::Ceil: return round(to, a, 2);
      case Opcode::Trunc: return round(to, a, 3);
      case Opcode::Sqrt: return PLAIT_FLOATS(vsqrt, to, a);
      case Opcode::Exp: return exponential(to, a);
      case Opcode::Erf: return error_function(to, a);
      case Opcode::Add: return PLAIT_FLOATS(vadd, to, a, b);
      case Opcode::Sub: return PLAIT_FLOATS(vsub, to, a, b);
      case Opcode::Mul: return PLAIT_FLOATS(vmul, to, a, b);
      case Opcode::Div: return PLAIT_FLOATS(vdiv, to, a, b);
      case Opcode::Less: return compare(to, a, b, kLess);
      case Opcode::LessEqual: return compare(to, a, b, kLessEqual);
      case Opcode::Equal: return compare(to, a, b, kEqual);
      case Opcode::NotEqual: return compare(to, a, b, kNotEqual);
      case Opcode::And: return vandps(to, a, b);
      case Opcode::Or: return vorps(to, a, b);
      case Opcode::Xor: return vxorps(to, a, b);
      case Opcode::Fma: return multiply_add(to, a, b, c);
      case Opcode::Select: return choose(to, kEqual, a, number(0), c, b, spare);
      case Opcode::ToFloat16:
        vcvtps2ph(half(spare), a, 0);
        return vcvtph2ps(to, half(spare));
      case Opcode::ToBFloat16:
        round_to_bfloat16(spare, a);
        return vandps(to, spare, words(0xFFFF0000));
      case Opcode::CopySign:
        vandps(spare, b, number(-0.0));
        vandps(to, a, all_but_sign());
        return vorps(to, to, spare);
      default:
        // The processor's minimum and maximum give their second operand if either is NaN.
        opcode == Opcode::Min ? PLAIT_FLOATS(vmin, spare, a, b) : PLAIT_FLOATS(vmax, spare, a, b);
        return choose(to, kUnordered, a, a, a, spare, vector(2));
    }
    // clang-format on
  }

  /// Valid only during construction.
  const LoopSpec& spec_;
  const Allocation allocation_;
  const bool is_wide_;
  const bool is_double_;
  const int vector_bytes_;
  const int lanes_;
  const int registers_;
  int unroll_ = kMostUnroll;
  /// Vectors that lie after the code, by the bits that they repeat.
  std::map<uint64_t, Xbyak::Label> constants_;
};

}  // namespace

MachineLoop assemble(const LoopSpec& spec, Target target) {
  try {
    auto assembler = std::make_shared<Assembler>(spec, target);
    return {assembler->getCode<decltype(MachineLoop::run)>(), assembler};
  } catch (const Xbyak::Error& error) {
    if (error != Xbyak::ERR_CANT_PROTECT && error != Xbyak::ERR_CANT_ALLOC) throw;
    return {};
  }
}

#endif

}  // namespace plait::cpu::jit
