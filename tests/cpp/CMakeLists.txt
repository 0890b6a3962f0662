find_package(GTest CONFIG REQUIRED)

file(GLOB PLAIT_TEST_SOURCES CONFIGURE_DEPENDS *.cpp)
add_executable(plait_tests ${PLAIT_TEST_SOURCES})
target_include_directories(plait_tests PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_compile_definitions(plait_tests PRIVATE "PLAIT_TEST_FILES=\"${PROJECT_SOURCE_DIR}/tests/data\"")
target_link_libraries(plait_tests PRIVATE
  plait plait::vision fmt::fmt OpenMP::OpenMP_CXX PNG::PNG GTest::gtest_main)
# Tests spend their time in the library, so optimizing them would only lengthen the build.
target_compile_options(plait_tests PRIVATE ${PLAIT_WARNINGS} -O0)
target_precompile_headers(plait_tests PRIVATE <gtest/gtest.h> ${PLAIT_COMMON_HEADERS})
add_dependencies(plait_tests plait_fourier)
add_test(NAME plait_tests COMMAND plait_tests)

# `./dev test` also builds it as a user would, against the installed headers.
add_library(toy_device MODULE ${PROJECT_SOURCE_DIR}/examples/device/toy_device.cpp)
target_link_libraries(toy_device PRIVATE plait::plugin)
target_compile_options(toy_device PRIVATE ${PLAIT_WARNINGS})
add_dependencies(plait_tests toy_device)
target_compile_definitions(plait_tests PRIVATE "PLAIT_TOY_DEVICE=\"$<TARGET_FILE:toy_device>\"")
