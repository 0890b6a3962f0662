#include <gtest/gtest.h>

#include <vector>

#include "plait/plait.h"

namespace plait {
namespace {

using Integers = std::vector<int64_t>;

TEST(Shapes, PadsInEveryMode) {
  const Tensor x = arange(1, 4).view({1, 3});
  const auto padded = [&](PadMode mode) { return pad(x, {2, 0}, mode).to_vector<int64_t>(); };
  EXPECT_EQ(padded(PadMode::Constant), (Integers{0, 0, 1, 2, 3}));
  EXPECT_EQ(padded(PadMode::Reflect), (Integers{3, 2, 1, 2, 3}));
  EXPECT_EQ(padded(PadMode::Replicate), (Integers{1, 1, 1, 2, 3}));
  EXPECT_EQ(padded(PadMode::Circular), (Integers{2, 3, 1, 2, 3}));
}

TEST(Shapes, ScatterRowsSumsWithoutTheOldRow) {
  const Tensor x = tensor({1, 2, 3, 4});
  const Tensor updates = tensor({10, 20, 30});
  EXPECT_EQ(scatter_rows(x, tensor({2, 1, -3}), updates, false).to_vector<int64_t>(),
            (Integers{1, 50, 10, 4}));
  EXPECT_THROW(scatter_rows_(x, tensor({0, 4}), updates), IndexError);
  EXPECT_EQ(x.to_vector<int64_t>(), (Integers{1, 2, 3, 4}));
}

TEST(Shapes, UniqueGivesOnlyWhatIsAskedFor) {
  const Unique result = unique(tensor({3, 1, 3}), {.return_counts = true});
  EXPECT_EQ(result.values.to_vector<int64_t>(), (Integers{1, 3}));
  EXPECT_EQ(result.counts.to_vector<int64_t>(), (Integers{1, 2}));
  EXPECT_FALSE(result.inverse.defined());
}

TEST(Embedding, ThePaddingRowIsZeroAndGetsNoGradient) {
  nn::Embedding layer(3, 2, {.padding_idx = -1});
  const Tensor rows = layer.forward(tensor({0, 2, 0}));
  EXPECT_EQ(rows[1].to_vector<float>(), (std::vector<float>{0, 0}));
  EXPECT_TRUE(equal(rows[2], layer.weight[0]));
  rows.sum().backward();
  EXPECT_EQ(layer.weight.grad().to_vector<int64_t>(), (Integers{2, 2, 0, 0, 0, 0}));
  EXPECT_THROW(layer.forward(tensor({3})), IndexError);
}

}  // namespace
}  // namespace plait
