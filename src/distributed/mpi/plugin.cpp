#include <mpi.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "distributed/transport.h"
#include "plait/error.h"

namespace plait::distributed {
namespace {

/// MPI counts in int, so longer steps go in several calls.
constexpr int64_t kMostBytes = int64_t{1} << 30;

void check(int status) {
  if (status == MPI_SUCCESS) return;
  std::array<char, MPI_MAX_ERROR_STRING> text{};
  int length = 0;
  MPI_Error_string(status, text.data(), &length);
  throw Error("MPI failed: " + std::string(text.data(), length));
}

struct Calls final : Transport::Transfer {
  std::vector<MPI_Request> requests;

  bool is_done() override {
    for (; !requests.empty(); requests.pop_back()) {
      int done = 0;
      check(MPI_Test(&requests.back(), &done, MPI_STATUS_IGNORE));
      if (done == 0) return false;
    }
    return true;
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
  }

  int rank() const override { return rank_; }
  int size() const override { return size_; }
  int largest_tag() const override { return largest_tag_; }
  /// MPI's own reductions lose NaN in a minimum, and Open MPI's saturate sums of small integers. In
  /// place they also go by a tree, whose root moves a multiple of the data.
  bool takes(Step::Kind kind) const override {
    return kind != Step::Kind::AllReduce && kind != Step::Kind::Reduce;
  }

  Communicator connect(std::span<const int> ranks) override {
    MPI_Group all = MPI_GROUP_NULL;
    MPI_Group some = MPI_GROUP_NULL;
    check(MPI_Comm_group(world_, &all));
    check(MPI_Group_incl(all, static_cast<int>(ranks.size()), ranks.data(), &some));
    MPI_Comm& among = communicators_.emplace_back();
    check(MPI_Comm_create_group(world_, some, 0, &among));
    check(MPI_Comm_set_errhandler(among, MPI_ERRORS_RETURN));
    MPI_Group_free(&some);
    MPI_Group_free(&all);
    return communicators_.size() - 1;
  }

  std::unique_ptr<Transfer> start(Communicator communicator, const Step& step,
                                  void* memory) override {
    auto calls = std::make_unique<Calls>();
    add(*calls, communicators_[communicator], step, static_cast<std::byte*>(memory));
    return calls;
  }

  void abort(int status) override { MPI_Abort(MPI_COMM_WORLD, status); }
  void close() override {
    if (is_own_) MPI_Finalize();
  }

 private:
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

  static void add(Calls& calls, MPI_Comm among, const Step& step, std::byte* memory) {
    int size = 0;
    check(MPI_Comm_size(among, &size));
    if (step.kind == Step::Kind::AllGather && step.bytes * size > kMostBytes) {
      for (int root = 0; root < size; ++root) {
        add(calls, among, {Step::Kind::Broadcast, step.bytes, root}, memory + root * step.bytes);
      }
      return;
    }
    for (int64_t first = 0; first < step.bytes; first += kMostBytes) {
      const auto bytes = static_cast<int>(std::min(kMostBytes, step.bytes - first));
      check(post(among, step, memory + first, bytes, &calls.requests.emplace_back()));
    }
  }

  static int post(MPI_Comm among, const Step& step, void* memory, int bytes, MPI_Request* request) {
    switch (step.kind) {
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
  std::vector<MPI_Comm> communicators_;
};

}  // namespace

Transport* plait_open_transport(void (*leave)()) { return new Mpi(leave); }

}  // namespace plait::distributed
