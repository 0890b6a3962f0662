find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

file(GLOB PLAIT_VISION_BINDING_SOURCES CONFIGURE_DEPENDS bindings/vision/*.cpp)
file(GLOB_RECURSE PLAIT_BINDING_SOURCES CONFIGURE_DEPENDS bindings/*.cpp)
list(REMOVE_ITEM PLAIT_BINDING_SOURCES ${PLAIT_VISION_BINDING_SOURCES})
file(GLOB PLAIT_ROW_SOURCES ${PLAIT_GENERATED}/bindings/*.cpp)
nanobind_add_module(_C NB_SUPPRESS_WARNINGS ${PLAIT_BINDING_SOURCES} ${PLAIT_ROW_SOURCES})
target_include_directories(_C PRIVATE bindings ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(_C PRIVATE plait fmt::fmt)
add_dependencies(_C plait_devices plait_fourier)
target_compile_options(_C PRIVATE ${PLAIT_WARNINGS})
# Every small op passes through these, which nanobind would optimize for size.
set_source_files_properties(
  bindings/casters.cpp bindings/ops/operators.cpp bindings/ops/pointwise.cpp
  bindings/parser/arguments.cpp bindings/parser/function.cpp
  PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O2> SKIP_PRECOMPILE_HEADERS ON)
target_precompile_headers(_C PRIVATE <nanobind/nanobind.h> ${PLAIT_COMMON_HEADERS})

nanobind_add_module(_vision NB_SUPPRESS_WARNINGS ${PLAIT_VISION_BINDING_SOURCES})
target_include_directories(_vision PRIVATE bindings ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(_vision PRIVATE plait::vision fmt::fmt)
target_compile_options(_vision PRIVATE ${PLAIT_WARNINGS})

# Generating a stub imports its extension, which must therefore lie in the package. A development
# build puts it beside the sources, so they import in place; other builds work on a copy.
if(SKBUILD OR PLAIT_SANITIZE)
  set(PLAIT_IMPORT_DIR ${CMAKE_CURRENT_BINARY_DIR})
  file(COPY plait DESTINATION ${PLAIT_IMPORT_DIR} FILES_MATCHING PATTERN *.py PATTERN *.json)
else()
  set(PLAIT_IMPORT_DIR ${CMAKE_CURRENT_SOURCE_DIR})
endif()
set_target_properties(_C _vision PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PLAIT_IMPORT_DIR}/plait)

set(PLAIT_STUBS _C.pyi _vision.pyi _functional_ops.pyi _linalg_ops.pyi _special_ops.pyi
  _fft_ops.pyi _windows_ops.pyi)
list(TRANSFORM PLAIT_STUBS PREPEND ${PLAIT_IMPORT_DIR}/plait/)
add_custom_command(OUTPUT ${PLAIT_STUBS} DEPENDS _C _vision ${PROJECT_SOURCE_DIR}/tools/stubs.py
  COMMAND Python::Interpreter ${PROJECT_SOURCE_DIR}/tools/stubs.py ${PLAIT_IMPORT_DIR} VERBATIM)
add_custom_target(plait_stubs ALL DEPENDS ${PLAIT_STUBS})

if(SKBUILD)
  set_target_properties(_C _vision PROPERTIES
    INSTALL_RPATH $ORIGIN/lib INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS _C _vision LIBRARY DESTINATION plait COMPONENT python)
  install(TARGETS plait plait_vision ${PLAIT_PLUGINS}
    LIBRARY DESTINATION plait/lib COMPONENT python)
  install(PROGRAMS ${PLAIT_OPENBLAS} DESTINATION plait/lib COMPONENT python)
  install(FILES ${PLAIT_OPENBLAS_LICENSE} RENAME openblas
    DESTINATION ${SKBUILD_METADATA_DIR}/licenses/bundled COMPONENT python)
  install(FILES ${PLAIT_STUBS} DESTINATION plait COMPONENT python)
  install(FILES ${PLAIT_DUCC_LICENSE}
    DESTINATION ${SKBUILD_METADATA_DIR}/licenses/bundled COMPONENT python)
  if(PLAIT_NOTICES)
    install(DIRECTORY ${PLAIT_NOTICES}/
      DESTINATION ${SKBUILD_METADATA_DIR}/licenses/bundled COMPONENT python)
  endif()
endif()
