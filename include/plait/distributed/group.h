#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace plait::distributed {

struct GroupState;
using Seconds = std::chrono::duration<double>;

/// Some of a job's processes, which are numbered from 0 within it. A launcher or `join_job`
/// decides the world, which otherwise has a single rank. Copying a Group copies the handle.
class Group {
 public:
  /// The world, as it is whenever the group is used.
  Group() = default;
  /// For plait's own use.
  explicit Group(std::shared_ptr<GroupState> state) : state_(std::move(state)) {}
  /// Throws ValueError if there is none.
  static Group named(const std::string& name);

  /// This process's; -1 if it is no member.
  int rank() const;
  int size() const;
  std::string name() const;
  /// The members' ranks in the world.
  std::vector<int> ranks() const;

  /// For plait's own use.
  std::shared_ptr<GroupState> state() const;

 private:
  std::shared_ptr<GroupState> state_;
};

/// Connects the ranks now, and not at their first communication. A rank that waits longer than
/// `timeout` for others, by default 30 minutes, throws an error that names them.
void init(std::optional<Seconds> timeout = {});

/// How processes that no launcher has connected find each other.
struct Meeting {
  int rank = 0;
  int world_size = 1;
  /// Rank 0 listens at this address of its host, and at no other.
  std::string host = "127.0.0.1";
  /// With a `file` it may be 0, for any port that is free.
  int port = 0;
  /// If given, rank 0 writes its address there, and the others wait to read it.
  std::string file{};
  /// Rank 0 turns away ranks that give another name.
  std::string job{};

  /// With MASTER_PORT, and with MASTER_ADDR and TORCHELASTIC_RUN_ID if they are set.
  static Meeting from_environment(int rank, int world_size);
};

/// Makes the world that of the meeting's ranks, which talk over TCP. It returns once all have come,
/// and names the missing ones after `timeout`, which then holds as for `init`.
void join_job(const Meeting& meeting, std::optional<Seconds> timeout = {});
/// Undoes `join_job`, if that was called, without waiting for other ranks to do so. The job's
/// groups end with it.
void leave_job();

/// These two load no MPI library.
int rank();
int world_size();

/// A group of these ranks of the world, in ascending order. Every rank of the world must call it.
Group new_group(std::vector<int> ranks, std::optional<Seconds> timeout = {});

}  // namespace plait::distributed
