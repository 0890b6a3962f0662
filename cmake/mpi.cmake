# MPI is a plug-in, which the library looks for beside itself once it has several ranks. There is
# one for Open MPI, and one for MPICH and its relatives.

function(plait_add_mpi name)
  add_library(${name} MODULE ${PLAIT_MPI_SOURCES})
  target_include_directories(${name} PRIVATE include src)
  target_compile_definitions(${name} PRIVATE OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)
  target_compile_options(${name} PRIVATE ${PLAIT_WARNINGS})
  add_dependencies(plait ${name})
  set(PLAIT_PLUGINS ${PLAIT_PLUGINS} ${name} PARENT_SCOPE)
endfunction()

find_package(MPI COMPONENTS C)
if(MPI_C_FOUND)
  include(CheckSymbolExists)
  set(CMAKE_REQUIRED_LIBRARIES MPI::MPI_C)
  check_symbol_exists(OPEN_MPI mpi.h PLAIT_FOUND_OPEN_MPI)
  unset(CMAKE_REQUIRED_LIBRARIES)
  set(default_mpi plait_mpich)
  if(PLAIT_FOUND_OPEN_MPI)
    set(default_mpi plait_openmpi)
  endif()
  plait_add_mpi(${default_mpi})
  target_link_libraries(${default_mpi} PRIVATE MPI::MPI_C)
endif()

# The family's libraries differ in name, so this one is linked to none; see mpi/loading.cpp.
pkg_check_modules(mpich QUIET mpich)
if(mpich_FOUND AND NOT TARGET plait_mpich)
  plait_add_mpi(plait_mpich)
  target_include_directories(plait_mpich SYSTEM PRIVATE ${mpich_INCLUDE_DIRS})
endif()
