#include <gtest/gtest.h>

#include <vector>

#include "plait/plait.h"

namespace plait {
namespace {

using Integers = std::vector<int64_t>;

TEST(Indexing, IntegersSlicesAndNewAxesGiveAView) {
  const Tensor x = arange(24).view({2, 3, 4});
  const Tensor part = index(x, {1, Slice(1), Ellipsis, NewAxis, Slice({}, {}, 3)});
  EXPECT_EQ(part.shape(), (Dims{2, 1, 2}));
  EXPECT_EQ(part.to_vector<int64_t>(), (Integers{16, 19, 20, 23}));
  part.zero_();
  EXPECT_EQ(index(x, {-1, -1, -1}).item<int64_t>(), 0);
}

TEST(Indexing, TensorsAndMasksSelect) {
  const Tensor x = arange(6).view({2, 3});
  EXPECT_EQ(index(x, {Slice(), tensor({2, -3})}).to_vector<int64_t>(), (Integers{2, 0, 5, 3}));
  EXPECT_EQ(index(x, {x > 3}).to_vector<int64_t>(), (Integers{4, 5}));
  EXPECT_EQ(index(x, {true}).shape(), (Dims{1, 2, 3}));
}

TEST(Indexing, IndexPutOverwritesOrAccumulates) {
  const Tensor x = ones({3}, {.dtype = DType::Int64});
  const Tensor positions = tensor({0, 2, 0});
  const Tensor values = tensor<int64_t>({10, 20, 30});
  EXPECT_EQ(index_put(x, {positions}, values).to_vector<int64_t>(), (Integers{30, 1, 20}));
  EXPECT_EQ(index_put_(x, {positions}, values, true).to_vector<int64_t>(), (Integers{41, 1, 21}));
  EXPECT_EQ(index_put_(x, {Slice(1)}, 5, true).to_vector<int64_t>(), (Integers{41, 6, 26}));
}

TEST(Indexing, ABadIndexChangesNothing) {
  const Tensor x = arange(3);
  EXPECT_THROW(index_put_(x, {tensor({0, 3})}, 7), IndexError);
  EXPECT_EQ(x.to_vector<int64_t>(), (Integers{0, 1, 2}));
}

}  // namespace
}  // namespace plait
