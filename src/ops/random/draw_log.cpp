#include "ops/random/draw_log.h"

#include <algorithm>
#include <utility>

namespace plait {
namespace {

thread_local DrawLog* innermost = nullptr;

}  // namespace

DrawLog::DrawLog() : outer_(std::exchange(innermost, this)) {}

DrawLog::~DrawLog() { innermost = outer_; }

bool DrawLog::contains(const RandomStream& stream) const {
  return std::find(streams_.rbegin(), streams_.rend(), stream) != streams_.rend();
}

RandomStream DrawLog::noted(RandomStream stream) {
  for (DrawLog* log = innermost; log != nullptr; log = log->outer_) log->streams_.push_back(stream);
  return stream;
}

}  // namespace plait
