#pragma once

// The whole of plait's C++ API.

#include "plait/autograd.h"
#include "plait/ops/creation.h"
#include "plait/ops/join.h"
#include "plait/ops/pointwise.h"
#include "plait/ops/reduction.h"
#include "plait/ops/views.h"
#include "plait/runtime.h"
#include "plait/serialize.h"
#include "plait/tensor.h"
