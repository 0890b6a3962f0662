#include "ops/random/twister.h"

#include <memory>
#include <numeric>
#include <random>
#include <utility>

#include "plait/ops/creation.h"

namespace plait {
namespace {

struct Twister {
  explicit Twister(uint32_t first) : seed(first), engine(first) {}

  uint32_t seed;
  uint64_t drawn = 0;
  std::mt19937 engine;
};

}  // namespace

Tensor twister_permutation(int64_t n, uint64_t seed, uint64_t skipped) {
  Tensor result = empty({n}, {.dtype = DType::Int64, .device = Device()});
  // A run of permutations would otherwise discard all the earlier ones' draws again for each.
  thread_local std::unique_ptr<Twister> last;
  if (!last || last->seed != static_cast<uint32_t>(seed) || last->drawn > skipped) {
    last = std::make_unique<Twister>(static_cast<uint32_t>(seed));
  }
  Twister& twister = *last;
  twister.engine.discard(skipped - twister.drawn);
  twister.drawn = skipped;
  auto* order = static_cast<int64_t*>(result.data_ptr_briefly());
  std::iota(order, order + n, 0);
  for (int64_t i = 0; i + 1 < n; ++i, ++twister.drawn) {
    std::swap(order[i], order[i + static_cast<int64_t>(twister.engine() % (n - i))]);
  }
  return result;
}

}  // namespace plait
