#include "backends/cpu/lapack/routine.h"

#include <dlfcn.h>
#include <sched.h>

#include <algorithm>
#include <vector>

#include "backends/cpu/lapack/threading.h"
#include "backends/cpu/runtime/imports.h"
#include "core/check.h"
#include "core/shipped_plugin.h"

namespace plait::cpu::lapack {
namespace {

/// As it loads, OpenBLAS starts a thread for each further core that the loading thread may use.
/// Unlike its variable in the environment, that set of cores is hidden from all other threads.
void* open_on_one_core(const std::string& path) {
  // Room for the most cores that Linux supports.
  std::vector<cpu_set_t> all(8);
  std::vector<cpu_set_t> one(all.size());
  const size_t bytes = all.size() * sizeof(cpu_set_t);
  CPU_SET_S(std::max(sched_getcpu(), 0), bytes, one.data());
  const bool is_confined =
      sched_getaffinity(0, bytes, all.data()) == 0 && sched_setaffinity(0, bytes, one.data()) == 0;
  void* handle = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
  if (is_confined) sched_setaffinity(0, bytes, all.data());
  return handle;
}

class Library {
 public:
  Library() : handle_(open_on_one_core(shipped_plugin("openblas"))) {
    PLAIT_CHECK(handle_ != nullptr, "linalg: cannot load the OpenBLAS that comes with plait: {}",
                dlerror());
    // This matters only where the cores could not be confined.
    void* set_threads = own("scipy_openblas_set_num_threads");
    reinterpret_cast<void (*)(int)>(set_threads)(1);
    threaded_ = threaded_routines([&](const std::string& symbol) { return own(symbol); });
    std::vector<Import> replacements;
    for (const auto& [symbol, address] : threaded_) replacements.emplace_back(symbol, address);
    // If that fails, LAPACK is only slower.
    replace_own_functions(set_threads, replacements);
  }

  void* find(const std::string& symbol) const {
    const auto found = threaded_.find(symbol);
    return found != threaded_.end() ? found->second : own(symbol);
  }

 private:
  void* own(const std::string& symbol) const {
    void* address = dlsym(handle_, symbol.c_str());
    PLAIT_CHECK(address != nullptr, "linalg: expected OpenBLAS to have {}", symbol);
    return address;
  }

  void* handle_;
  Routines threaded_;
};

}  // namespace

void* find(const std::string& symbol) {
  static const Library& library = *new Library;
  return library.find(symbol);
}

}  // namespace plait::cpu::lapack
