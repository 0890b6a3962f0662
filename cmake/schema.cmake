# Writes the code that the rows in include/plait/ops stand for; see include/plait/schema.h. This runs
# while configuring, so that the generated headers are there for every compiler and editor.
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter)
set(PLAIT_GENERATED ${PROJECT_BINARY_DIR}/generated)
file(GLOB PLAIT_SCHEMA_INPUTS CONFIGURE_DEPENDS
  include/plait/ops/*.h include/plait/op_modes.h tools/schema/*.py)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${PLAIT_SCHEMA_INPUTS})
execute_process(COMMAND ${Python_EXECUTABLE} -B -m schema ${PLAIT_GENERATED}
  WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}/tools COMMAND_ERROR_IS_FATAL ANY)
