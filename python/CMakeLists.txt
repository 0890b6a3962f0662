find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

file(GLOB PLAIT_BINDING_SOURCES CONFIGURE_DEPENDS bindings/*.cpp)
nanobind_add_module(_C NB_SUPPRESS_WARNINGS ${PLAIT_BINDING_SOURCES})
target_include_directories(_C PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(_C PRIVATE plait fmt::fmt)
target_compile_options(_C PRIVATE ${PLAIT_WARNINGS})

# A development build puts the extension beside the package's sources, so they import in place.
if(NOT SKBUILD)
  set_target_properties(_C PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/plait)
endif()
