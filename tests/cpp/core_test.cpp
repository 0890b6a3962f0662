#include <gtest/gtest.h>

#include <cmath>
#include <filesystem>
#include <fstream>
#include <map>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "backends/cpu/runtime/limits.h"
#include "core/op.h"
#include "plait/plait.h"

namespace plait {
namespace {

using Floats = std::vector<float>;

static_assert(!std::is_assignable_v<Tensor, Tensor>, "`x[0] = y` would be lost");

cpu::ContainerLimits limits_of(const std::map<std::string, std::string>& files) {
  namespace fs = std::filesystem;
  std::string root = testing::TempDir() + "plait-limits-XXXXXX";
  EXPECT_NE(mkdtemp(root.data()), nullptr);
  for (const auto& [name, text] : files) {
    const fs::path file = fs::path(root) / name;
    fs::create_directories(file.parent_path());
    std::ofstream(file) << text << '\n';
  }
  const cpu::ContainerLimits limits = cpu::container_limits(root);
  fs::remove_all(root);
  return limits;
}

TEST(ContainerLimits, TheTightestAncestorCounts) {
  const auto limits = limits_of({{"proc/self/cgroup", "0::/job/step"},
                                 {"sys/fs/cgroup/cpu.max", "max 100000"},
                                 {"sys/fs/cgroup/job/cpu.max", "150000 100000"},
                                 {"sys/fs/cgroup/job/memory.max", "max"},
                                 {"sys/fs/cgroup/job/step/cpu.max", "400000 100000"},
                                 {"sys/fs/cgroup/job/step/memory.max", "8589934592"}});
  EXPECT_EQ(limits.cores, 1.5);
  EXPECT_EQ(limits.memory_bytes, int64_t{8} << 30);
}

TEST(ContainerLimits, FirstVersion) {
  const auto limits = limits_of({{"proc/self/cgroup", "5:memory:/box\n3:cpu,cpuacct:/box"},
                                 {"sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "-1"},
                                 {"sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000"},
                                 {"sys/fs/cgroup/cpu,cpuacct/box/cpu.cfs_quota_us", "150000"},
                                 {"sys/fs/cgroup/cpu,cpuacct/box/cpu.cfs_period_us", "50000"},
                                 {"sys/fs/cgroup/memory/memory.limit_in_bytes", "4096"}});
  EXPECT_EQ(limits.cores, 3.0);
  EXPECT_EQ(limits.memory_bytes, 4096);
}

TEST(ContainerLimits, MissingOrGarbledFilesSetNone) {
  for (const auto& limits : {limits_of({}), limits_of({{"proc/self/cgroup", "0::/\nnonsense"},
                                                       {"sys/fs/cgroup/cpu.max", "7 0"},
                                                       {"sys/fs/cgroup/memory.max", "lots"}})}) {
    EXPECT_FALSE(limits.cores || limits.memory_bytes);
  }
}

/// Holds every finite value against the format's definition, and every tie against its rule.
template <typename Half>
void expect_exact_conversions(int fraction_bits, int bias) {
  const int infinity = (2 * bias + 1) << fraction_bits;
  const auto value_of = [&](int bits) {
    const int exponent = bits >> fraction_bits;
    const int fraction = bits - ((exponent > 0 ? exponent - 1 : 0) << fraction_bits);
    return std::ldexp(fraction, std::max(exponent, 1) - bias - fraction_bits);
  };
  for (int bits = 0; bits < infinity; ++bits) {
    const auto value = static_cast<float>(value_of(bits));
    const auto tie = static_cast<float>((value_of(bits) + value_of(bits + 1)) / 2);
    ASSERT_EQ(Half(value).bits, bits);
    ASSERT_EQ(Half(-value).bits, bits | 0x8000);
    ASSERT_EQ(float{Half(-value)}, -value);
    ASSERT_EQ(Half(tie).bits, bits + bits % 2);
    ASSERT_EQ(Half(std::nextafter(tie, 0.0F)).bits, bits);
    ASSERT_EQ(Half(std::nextafter(tie, INFINITY)).bits, bits + 1);
  }
  EXPECT_EQ(float{Half(-INFINITY)}, -INFINITY);
  EXPECT_TRUE(std::isnan(float{Half(NAN)}));
}

TEST(Half, Float16) { expect_exact_conversions<Float16>(10, 15); }

TEST(Half, BFloat16) { expect_exact_conversions<BFloat16>(7, 127); }

TEST(SmallVector, OwnsItsElementsInlineAndOnTheHeap) {
  using Items = SmallVector<std::shared_ptr<int>, 2>;
  const auto item = std::make_shared<int>();
  for (const int64_t count : {0, 2, 3, 9}) {
    Items items(count, item);
    Items copy = items;
    EXPECT_EQ(item.use_count(), 1 + 2 * count);
    Items moved = std::move(items);
    EXPECT_EQ(moved, copy);
    copy = Items(5, nullptr);
    EXPECT_EQ(item.use_count(), 1 + count);
    copy = moved;
    moved.resize(0);
    EXPECT_EQ(item.use_count(), 1 + count);
  }
  EXPECT_EQ(item.use_count(), 1);
}

TEST(SmallVector, InsertsAndErasesAcrossItsGrowth) {
  SmallVector<int, 2> items = {1, 2};
  items.insert(items.begin() + 1, items.back());
  items.insert(items.end(), 7);
  items.erase(items.begin());
  EXPECT_EQ(std::vector(items.begin(), items.end()), (std::vector{2, 2, 7}));
}

TEST(Operators, FollowPython) {
  const Tensor x = tensor({1.0F, -2.0F, 4.0F});
  EXPECT_EQ((2 * x + x / 2 - 1).to_vector<float>(), (Floats{1.5, -6, 9}));
  EXPECT_EQ((-x % 3).to_vector<float>(), (Floats{2, 2, 2}));
  EXPECT_EQ(((x > 0) & ~(x == 4)).to_vector<float>(), (Floats{1, 0, 0}));
  EXPECT_EQ((arange(3) / 2).dtype(), DType::Float32);
  x[0] += 1;
  x *= x;
  EXPECT_EQ(x.to_vector<float>(), (Floats{4, 4, 16}));
}

TEST(Tensor, MisuseThrows) {
  EXPECT_THROW(Tensor().shape(), Error);
  EXPECT_THROW(ones(2) + Tensor(), Error);
  EXPECT_THROW(ones(2).data_ptr<double>(), Error);
  EXPECT_THROW(ones(2)[2], IndexError);
}

TEST(Tensor, BorrowedMemoryIsReleasedByItsLastView) {
  Floats values = {1, 2, 3, 4};
  int releases = 0;
  Tensor column = from_blob(values.data(), {2, 2}, DType::Float32, {}, [&] { ++releases; }).t()[1];
  column.zero_();
  EXPECT_EQ(values, (Floats{1, 0, 3, 0}));
  EXPECT_EQ(releases, 0);
  column = {};
  EXPECT_EQ(releases, 1);
}

TEST(Autograd, ThreadsAccumulateIntoOneLeaf) {
  const Tensor x = ones(8, {.requires_grad = true});
  const auto work = [&] {
    for (int i = 0; i < 2000; ++i) (x * x).sum().backward();
  };
  std::thread other(work);
  work();
  other.join();
  EXPECT_EQ(x.grad().to_vector<float>(), Floats(8, 8000));
}

/// The least that a device can offer: memory and Programs. It borrows both from the CPU.
class BareBackend final : public Backend {
 public:
  static inline int programs = 0;
  static inline int allocations = 0;

  static constexpr DeviceType kType{kMostDeviceTypes - 1};

  Device device() const override { return {kType}; }
  Allocation allocate(size_t bytes) override {
    ++allocations;
    return backend_of({}).allocate(bytes);
  }
  void deallocate(const Allocation& allocation) noexcept override {
    --allocations;
    backend_of({}).deallocate(allocation);
  }
  void upload(const void* source, const TensorView& destination, Blocking blocking) override {
    backend_of({}).upload(source, destination, blocking);
  }
  void download(const TensorView& source, void* destination, Blocking blocking) override {
    backend_of({}).download(source, destination, blocking);
  }
  void run(const ProgramCall& call) override {
    ++programs;
    backend_of({}).run(call);
  }
  Coverage coverage(const KernelType& /*type*/, DType /*dtype*/) const override {
    return Coverage::None;
  }
  void run_kernel(const KernelUse& /*use*/, ViewSpan /*inputs*/, ViewSpan /*outputs*/) override {
    FAIL() << "it has no kernels";
  }
};

class CustomBackend : public testing::Test {
 protected:
  static void SetUpTestSuite() {
    register_backend(BareBackend::kType, "bare", std::make_unique<BareBackend>());
  }
  void TearDown() override { EXPECT_EQ(BareBackend::allocations, 0); }
};

TEST_F(CustomBackend, GetsOneProgramForEachOp) {
  const Tensor x = tensor({1.0F, -2.0F, 3.0F}, {.device = "bare"});
  const int before = BareBackend::programs;
  const Tensor total = (relu(x) * 2).sum();
  EXPECT_EQ(BareBackend::programs - before, 3);
  EXPECT_EQ(to_string(total.device()), "bare");
  EXPECT_EQ(total.item<float>(), 8);
  EXPECT_THROW(x + ones(3), Error);
  EXPECT_THROW(x.data_ptr(), Error);
}

TEST_F(CustomBackend, FallsBackOnDecompositions) {
  const Tensor x = sin(arange(12.0)).view({3, 4}).requires_grad_();
  const auto run = [&](Device device) {
    const Tensor moved = x.t().to(device);
    const Tensor ramp = arange(3.0, {.device = device});
    const Tensor loss = max(log_softmax(matmul(moved * ramp, moved.t()), 1), 0).values.sum();
    return cat({loss.view(1).to(Device()), autograd::grad({loss}, {x})[0].flatten()});
  };
  EXPECT_TRUE(allclose(run("bare"), run("cpu"), 1e-5, 1e-5));
}

}  // namespace
}  // namespace plait
