#include "plait/grad_mode.h"

namespace plait {
namespace {

thread_local bool grad_enabled = true;
thread_local bool inference = false;

}  // namespace

bool is_inference_mode_enabled() { return inference; }

void set_inference_mode(bool enabled) { inference = enabled; }

bool is_grad_enabled() { return grad_enabled && !inference; }

void set_grad_enabled(bool enabled) { grad_enabled = enabled; }

}  // namespace plait
