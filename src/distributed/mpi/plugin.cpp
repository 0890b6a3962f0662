#include <mpi.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "distributed/reduction.h"
#include "distributed/transport.h"
#include "plait/error.h"

namespace plait::distributed {
namespace {

/// MPI counts in int, so longer steps go in several calls.
constexpr int64_t kMostBytes = int64_t{1} << 30;
/// Open MPI allocates room for each reduction, whose pages a longer one would fault in every time.
constexpr int64_t kMostReducedBytes = int64_t{256} << 10;
constexpr size_t kMostCollectivesUnderWay = 8;

void check(int status) {
  if (status == MPI_SUCCESS) return;
  std::array<char, MPI_MAX_ERROR_STRING> text{};
  int length = 0;
  MPI_Error_string(status, text.data(), &length);
  throw Error("MPI failed: " + std::string(text.data(), length));
}

MPI_Datatype mpi_type(DType dtype) {
  static const std::map<DType, MPI_Datatype> kTypes = {
      {DType::UInt8, MPI_UINT8_T},   {DType::UInt16, MPI_UINT16_T}, {DType::UInt32, MPI_UINT32_T},
      {DType::UInt64, MPI_UINT64_T}, {DType::Int8, MPI_INT8_T},     {DType::Int16, MPI_INT16_T},
      {DType::Int32, MPI_INT32_T},   {DType::Int64, MPI_INT64_T},   {DType::Float32, MPI_FLOAT},
      {DType::Float64, MPI_DOUBLE}};
  return kTypes.at(dtype);
}

/// MPI's own minimum and maximum lose NaN, and Open MPI 4.1 saturates sums of small integers.
template <ReduceOp kOp>
// NOLINTNEXTLINE(readability-non-const-parameter): MPI prescribes the signature
void combine_for_mpi(void* from, void* into, int* count, MPI_Datatype* type) {
  each_reduced_type([&]<typename T>(DType dtype, T /*value*/) {
    if (mpi_type(dtype) != *type) return;
    combine(kOp, static_cast<const T*>(from), static_cast<T*>(into), *count);
  });
}

template <ReduceOp kOp>
MPI_Op own_op() {
  MPI_Op op = MPI_OP_NULL;
  check(MPI_Op_create(combine_for_mpi<kOp>, 1, &op));
  return op;
}

/// One call of MPI, which has been made or waits for its turn.
struct Call {
  std::function<int(MPI_Request*)> make;
  MPI_Request request = MPI_REQUEST_NULL;
  bool is_done = false;
};

/// Makes calls in order, as collectives need, with only so many under way at once.
class Queue {
 public:
  explicit Queue(size_t most_under_way) : most_under_way_(most_under_way) {}

  void add(std::shared_ptr<Call> call) { calls_.push_back(std::move(call)); }

  void advance() {
    for (size_t i = 0; i < std::min(most_under_way_, calls_.size());) {
      Call& call = *calls_[i];
      if (call.make) check(std::exchange(call.make, nullptr)(&call.request));
      int done = 0;
      check(MPI_Test(&call.request, &done, MPI_STATUS_IGNORE));
      call.is_done = done != 0;
      if (call.is_done) {
        calls_.erase(calls_.begin() + static_cast<int64_t>(i));
      } else {
        ++i;
      }
    }
  }

 private:
  size_t most_under_way_;
  std::deque<std::shared_ptr<Call>> calls_;
};

struct Calls final : Transport::Transfer {
  std::shared_ptr<Queue> queue;
  std::deque<std::shared_ptr<Call>> all;

  bool is_done() override {
    queue->advance();
    while (!all.empty() && all.front()->is_done) all.pop_front();
    return all.empty();
  }
};

class Mpi final : public Transport {
 public:
  explicit Mpi(void (*leave)()) {
    int is_started = 0;
    int threads = 0;
    check(MPI_Initialized(&is_started));
    is_own_ = is_started == 0;
    check(is_own_ ? MPI_Init_thread(nullptr, nullptr, MPI_THREAD_MULTIPLE, &threads)
                  : MPI_Query_thread(&threads));
    if (threads < (is_own_ ? MPI_THREAD_SERIALIZED : MPI_THREAD_MULTIPLE)) {
      throw Error("distributed: expected MPI to be started with MPI_THREAD_MULTIPLE");
    }
    if (!is_own_) call_on_finalize(leave);
    check(MPI_Comm_dup(MPI_COMM_WORLD, &world_));
    check(MPI_Comm_set_errhandler(world_, MPI_ERRORS_RETURN));
    check(MPI_Comm_rank(world_, &rank_));
    check(MPI_Comm_size(world_, &size_));
    int* bound = nullptr;
    int has_bound = 0;
    check(MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_TAG_UB, static_cast<void*>(&bound), &has_bound));
    largest_tag_ = *bound;
    // In the order of ReduceOp.
    ops_ = {own_op<ReduceOp::Sum>(),
            MPI_OP_NULL,
            own_op<ReduceOp::Product>(),
            own_op<ReduceOp::Min>(),
            own_op<ReduceOp::Max>(),
            MPI_BAND,
            MPI_BOR,
            MPI_BXOR};
  }

  int rank() const override { return rank_; }
  int size() const override { return size_; }
  int largest_tag() const override { return largest_tag_; }

  Communicator connect(std::span<const int> ranks) override {
    MPI_Group all = MPI_GROUP_NULL;
    MPI_Group some = MPI_GROUP_NULL;
    check(MPI_Comm_group(world_, &all));
    check(MPI_Group_incl(all, static_cast<int>(ranks.size()), ranks.data(), &some));
    MPI_Comm& among = communicators_.emplace_back().among;
    check(MPI_Comm_create_group(world_, some, 0, &among));
    check(MPI_Comm_set_errhandler(among, MPI_ERRORS_RETURN));
    MPI_Group_free(&some);
    MPI_Group_free(&all);
    return communicators_.size() - 1;
  }

  std::unique_ptr<Transfer> start(Communicator communicator, const Step& step,
                                  void* memory) override {
    const auto& [among, collectives] = communicators_[communicator];
    const bool is_message = step.kind == Step::Kind::Send || step.kind == Step::Kind::Receive;
    auto calls = std::make_unique<Calls>();
    // A message's parts are all posted at once, so that the next with its tag comes after them.
    calls->queue = is_message ? std::make_shared<Queue>(SIZE_MAX) : collectives;
    add(*calls, among, step, static_cast<std::byte*>(memory));
    calls->queue->advance();
    return calls;
  }

  void abort(int status) override { MPI_Abort(MPI_COMM_WORLD, status); }
  void close() override {
    if (is_own_) MPI_Finalize();
  }

 private:
  struct Circle {
    MPI_Comm among = MPI_COMM_NULL;
    std::shared_ptr<Queue> collectives = std::make_shared<Queue>(kMostCollectivesUnderWay);
  };

  /// MPI deletes the attributes of MPI_COMM_SELF first of all.
  static void call_on_finalize(void (*leave)()) {
    const auto call = [](MPI_Comm /*self*/, int /*key*/, void* function, void* /*extra*/) {
      reinterpret_cast<void (*)()>(function)();
      return MPI_SUCCESS;
    };
    int key = 0;
    check(MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, call, &key, nullptr));
    check(MPI_Comm_set_attr(MPI_COMM_SELF, key, reinterpret_cast<void*>(leave)));
  }

  void add(Calls& calls, MPI_Comm among, const Step& step, std::byte* memory) const {
    int size = 0;
    check(MPI_Comm_size(among, &size));
    if (step.kind == Step::Kind::AllGather && step.bytes * size > kMostBytes) {
      for (int root = 0; root < size; ++root) {
        add(calls, among, {Step::Kind::Broadcast, step.bytes, root}, memory + root * step.bytes);
      }
      return;
    }
    const bool reduces = step.kind == Step::Kind::AllReduce || step.kind == Step::Kind::Reduce;
    const int64_t most = reduces ? kMostReducedBytes : kMostBytes;
    for (int64_t first = 0; first < step.bytes; first += most) {
      const auto bytes = static_cast<int>(std::min(most, step.bytes - first));
      calls.all.push_back(std::make_shared<Call>(Call{[=, this](MPI_Request* request) {
        return post(among, step, memory + first, bytes, request);
      }}));
      calls.queue->add(calls.all.back());
    }
  }

  int post(MPI_Comm among, const Step& step, void* memory, int bytes, MPI_Request* request) const {
    MPI_Datatype type = mpi_type(step.dtype);
    const auto count = static_cast<int>(bytes / itemsize(step.dtype));
    MPI_Op op = step.op == ReduceOp::Sum && is_floating_point(step.dtype)
                    ? MPI_SUM
                    : ops_[static_cast<size_t>(step.op)];
    int rank = 0;
    check(MPI_Comm_rank(among, &rank));
    switch (step.kind) {
      case Step::Kind::AllReduce:
        return MPI_Iallreduce(MPI_IN_PLACE, memory, count, type, op, among, request);
      case Step::Kind::Reduce:
        return MPI_Ireduce(rank == step.peer ? MPI_IN_PLACE : memory,
                           rank == step.peer ? memory : nullptr, count, type, op, step.peer, among,
                           request);
      case Step::Kind::Broadcast:
        return MPI_Ibcast(memory, bytes, MPI_BYTE, step.peer, among, request);
      case Step::Kind::AllGather:
        return MPI_Iallgather(MPI_IN_PLACE, bytes, MPI_BYTE, memory, bytes, MPI_BYTE, among,
                              request);
      case Step::Kind::Send:
        return (step.awaits_receive ? MPI_Issend : MPI_Isend)(memory, bytes, MPI_BYTE, step.peer,
                                                              step.tag, among, request);
      default:
        return MPI_Irecv(memory, bytes, MPI_BYTE,
                         step.peer == Step::kAnyRank ? MPI_ANY_SOURCE : step.peer, step.tag, among,
                         request);
    }
  }

  bool is_own_ = false;
  MPI_Comm world_ = MPI_COMM_NULL;
  int rank_ = 0;
  int size_ = 1;
  int largest_tag_ = 0;
  std::vector<MPI_Op> ops_;
  std::vector<Circle> communicators_;
};

}  // namespace

Transport* plait_open_transport(void (*leave)()) { return new Mpi(leave); }

}  // namespace plait::distributed
