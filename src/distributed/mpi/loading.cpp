// Open MPI's handles are addresses of its variables, and those of MPICH and its relatives are fixed
// integers. So plugin.cpp is built once for each family.

#include "distributed/mpi/loading.h"

#include <dlfcn.h>

#include <cstdlib>
#include <string>
#include <vector>

#include "core/check.h"
#include "core/shipped_plugin.h"

namespace plait::distributed {
namespace {

constexpr int kGlobally = RTLD_NOW | RTLD_GLOBAL;

struct Family {
  const char* plugin;
  /// A symbol that the family's mpi.h names, and the other's does not.
  const char* mark;
  /// MPICH's own and Intel's library have the first name, Debian's the second, and Cray's the
  /// third.
  std::vector<const char*> libraries;
};

const Family kOpenMpi{"openmpi", "ompi_mpi_comm_world", {"libmpi.so.40"}};
const Family kMpich{
    "mpich", "MPIR_Dup_fn", {"libmpi.so.12", "libmpich.so.12", "libmpi_cray.so.12"}};

bool is_set(const char* variable) { return std::getenv(variable) != nullptr; }

/// The families that could serve, the likeliest first.
std::vector<const Family*> candidates() {
  if (const char* named = std::getenv("PLAIT_MPI_LIBRARY")) {
    void* library = dlopen(named, kGlobally);
    PLAIT_CHECK(library != nullptr, "distributed: cannot load PLAIT_MPI_LIBRARY: {}", dlerror());
    for (const Family* family : {&kOpenMpi, &kMpich}) {
      if (dlsym(library, family->mark) != nullptr) return {family};
    }
    fail(
        "distributed: expected a library of Open MPI or of MPICH's family as PLAIT_MPI_LIBRARY, "
        "but got {}",
        named);
  }
  // The program, or a module such as mpi4py, may have brought its own.
  for (const Family* family : {&kOpenMpi, &kMpich}) {
    for (const char* library : family->libraries) dlopen(library, kGlobally | RTLD_NOLOAD);
    if (dlsym(RTLD_DEFAULT, family->mark) != nullptr) return {family};
  }
  if (is_set("OMPI_COMM_WORLD_RANK")) return {&kOpenMpi};
  if (is_set("MPI_LOCALNRANKS")) return {&kMpich};
  // A scheduler starts either.
  return is_set("PMIX_RANK") ? std::vector{&kOpenMpi, &kMpich} : std::vector{&kMpich, &kOpenMpi};
}

/// Null if it fails, and then `reasons` says why.
void* load(const Family& family, std::string& reasons) {
  const std::string path = shipped_plugin(family.plugin);
  // A plug-in names its library only if that is the default one where it was built.
  if (void* plugin = dlopen(path.c_str(), kGlobally)) return plugin;
  for (const char* library : family.libraries) {
    const bool is_found = dlopen(library, kGlobally) != nullptr;
    if (void* plugin = is_found ? dlopen(path.c_str(), kGlobally) : nullptr) return plugin;
    reasons += fmt::format("\n  {}", dlerror());
    if (is_found) break;
  }
  return nullptr;
}

}  // namespace

std::unique_ptr<Transport> open_mpi(void (*leave)()) {
  std::string reasons;
  for (const Family* family : candidates()) {
    if (void* plugin = load(*family, reasons)) {
      using Open = decltype(&plait_open_transport);
      return std::unique_ptr<Transport>(
          reinterpret_cast<Open>(dlsym(plugin, "plait_open_transport"))(leave));
    }
  }
  fail(
      "distributed: expected the launcher's MPI, and plait built with that family's headers; "
      "PLAIT_MPI_LIBRARY can name the library{}",
      reasons);
}

}  // namespace plait::distributed
