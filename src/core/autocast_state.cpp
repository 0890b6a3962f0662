#include "core/autocast_state.h"

namespace plait {

AutocastState& current_autocast() {
  thread_local AutocastState state;
  return state;
}

}  // namespace plait
