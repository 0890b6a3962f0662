#pragma once

#include <cstddef>
#include <vector>

#include "core/random_stream.h"

namespace plait {

/// Keeps the streams that this thread draws from any generator while it lives. That tells an op
/// which needs new numbers from one which repeats earlier ones, as attention's gradient does.
class DrawLog {
 public:
  DrawLog();
  DrawLog(const DrawLog&) = delete;
  DrawLog& operator=(const DrawLog&) = delete;
  ~DrawLog();

  size_t size() const { return streams_.size(); }
  bool contains(const RandomStream& stream) const;

  /// Adds it to each log of this thread, and returns it.
  static RandomStream noted(RandomStream stream);

 private:
  DrawLog* outer_;
  std::vector<RandomStream> streams_;
};

}  // namespace plait
