#include "binder.h"
#include "plait/data/idx.h"

namespace plait::python {

void bind_data(Binder& binder) { binder.module.def("_read_idx", data::read_idx, "path"_a); }

}  // namespace plait::python
