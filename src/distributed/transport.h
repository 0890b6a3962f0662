#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "plait/distributed/collectives.h"
#include "plait/dtype.h"

// What plait needs to reach other ranks. It is shaped like MPI, which only the plug-in in mpi/
// sees. The other carrier is in sockets/, and a Relay adds the collectives that either lacks.

namespace plait::distributed {

/// One call of MPI, in place on some bytes.
struct Step {
  enum class Kind : uint8_t { AllReduce, Reduce, Broadcast, AllGather, Send, Receive };
  static constexpr int kAnyRank = -1;

  Kind kind;
  /// For AllGather, those of one rank.
  int64_t bytes = 0;
  /// The root, or the other end of a message.
  int peer = 0;
  int tag = 0;
  /// No half type and no bool.
  DType dtype = DType::UInt8;
  ReduceOp op = ReduceOp::Sum;
  /// For both ends of a message: the send is done only once its receive has started, however short
  /// it is.
  bool awaits_receive = false;
};

/// One thread uses it at a time.
class Transport {
 public:
  using Communicator = size_t;

  /// A Step under way. Its memory must outlive it, even if that is for ever.
  class Transfer {
   public:
    virtual ~Transfer() = default;
    virtual bool is_done() = 0;
    /// Whether a collective is known to be waiting for that rank of the world.
    virtual bool awaits(int /*rank*/) const { return false; }
  };

  virtual ~Transport() = default;

  virtual int rank() const = 0;
  virtual int size() const = 0;
  /// MPI promises only 32767.
  virtual int largest_tag() const = 0;
  /// Whether `start` knows it. Every transport takes messages.
  virtual bool takes(Step::Kind kind) const = 0;
  /// All of these ranks of the world must call it, and it may wait for them.
  virtual Communicator connect(std::span<const int> ranks) = 0;
  virtual std::unique_ptr<Transfer> start(Communicator communicator, const Step& step,
                                          void* memory) = 0;
  /// Moves transfers on, where their `is_done` does not. Returns whether any has moved.
  virtual bool poll() { return false; }

  /// Ends every process of the job.
  virtual void abort(int status) = 0;
  /// On the thread that opened it. It does nothing if the program started MPI itself.
  virtual void close() = 0;
};

/// The plug-in's one function. If the program has started MPI itself, `leave` is called when it
/// finalizes that.
extern "C" Transport* plait_open_transport(void (*leave)());

}  // namespace plait::distributed
