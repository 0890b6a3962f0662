#include <gtest/gtest.h>
#include <unistd.h>

#include <cstdio>
#include <sstream>

#include "plait/ops/creation.h"
#include "plait/print.h"
#include "plait/serialize.h"

namespace plait {
namespace {

class CheckpointFile : public testing::Test {
 protected:
  void TearDown() override { std::remove(path.c_str()); }

  const std::string path = testing::TempDir() + "plait-checkpoint-" + std::to_string(getpid());
};

TEST(Checkpoint, RefusesUnsignedIntegersThatWouldWrap) {
  constexpr uint64_t kLimit = uint64_t{1} << 63U;
  EXPECT_EQ(Checkpoint(kLimit - 1).as<int64_t>(), INT64_MAX);
  EXPECT_THROW(Checkpoint{kLimit}, ValueError);
}

TEST_F(CheckpointFile, KeepsNestedValues) {
  const StateDict weights = {{"z", tensor({1.5F, 2.5F})}, {"a", arange(3)}};
  save(Checkpoint::Dict{{"epoch", 3}, {"model", weights}, {0, Checkpoint::List{0.5, true, "x"}}},
       path);

  Checkpoint run = load(path);
  EXPECT_EQ(run.at("epoch").as<int64_t>(), 3);
  EXPECT_EQ(run.at(0).items()[2].as<std::string>(), "x");
  EXPECT_FALSE(run.contains("0"));
  EXPECT_THROW(run.at("loss"), IndexError);
  EXPECT_THROW(run.at("epoch").as<double>(), TypeError);
  EXPECT_THROW(run.state_dict(), TypeError);

  run = run.at("model");
  const StateDict restored = run.state_dict();
  ASSERT_EQ(restored.size(), 2U);
  EXPECT_EQ(restored[0].first, "z");
  EXPECT_EQ(restored[0].second.to_vector<float>(), (std::vector{1.5F, 2.5F}));
}

TEST_F(CheckpointFile, RefusesWhatCannotComeBack) {
  EXPECT_THROW(save(Checkpoint::Dict{{"a", 1}, {"a", 2}}, path), ValueError);
  EXPECT_THROW(save("\xff", path), ValueError);
  EXPECT_THROW(load(path), FileError);
}

TEST_F(CheckpointFile, ReadsPythonsTypesInTheirPlainForm) {
  const Checkpoint stored = load(PLAIT_TEST_FILES "/version2.safetensors");
  save(stored, path);
  for (const Checkpoint& run : {stored, load(path)}) {
    const Checkpoint& options = run.at("values").items()[0];
    EXPECT_EQ(options.python_type(), "Namespace");
    EXPECT_EQ(options.at("lr").as<double>(), 0.1);
    EXPECT_EQ(run.at("numpy").items()[0].as<Tensor>().to_vector<int64_t>(),
              (std::vector<int64_t>{0, 1, 2}));
    EXPECT_EQ(run.at("numpy").items()[1].as<double>(), 0.5);
    EXPECT_EQ(run.at("model").details().at("_metadata").at("").at("version").as<int64_t>(), 2);

    const StateDict weights = run.at("model").state_dict();
    EXPECT_EQ(weights[0].second.data_ptr(), weights[1].second.data_ptr());
    EXPECT_EQ(weights[2].second.to_vector<float>(), (std::vector{3.0F, 4.0F, 5.0F}));
  }
}

TEST(Print, FollowsItsOptions) {
  const Tensor x = tensor({0.5, 1.25});
  std::ostringstream stream;
  stream << x;
  EXPECT_EQ(stream.str(), "tensor([0.5000, 1.2500], dtype=plait.float64)");
  EXPECT_EQ(to_string(x.to(DType::Float32), {.precision = 2}), "tensor([0.50, 1.25])");
  EXPECT_EQ(to_string(Tensor()), "None");
}

}  // namespace
}  // namespace plait
