# Installs the libraries, their headers and the files of `find_package(plait)`. They are shared
# and their headers include no third-party ones, so users have no other package to find.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

# Before 1.0, a minor release may change the interface.
set_target_properties(plait plait_vision PROPERTIES
  VERSION ${PROJECT_VERSION}
  SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
write_basic_package_version_file(plait-config-version.cmake COMPATIBILITY SameMinorVersion)

set(PLAIT_CONFIG_DIR ${CMAKE_INSTALL_LIBDIR}/cmake/plait)
install(TARGETS plait plait_vision plait_plugin EXPORT plait
  INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(TARGETS ${PLAIT_PLUGINS} LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
install(FILES ${PLAIT_DUCC_LICENSE} TYPE DOC RENAME ducc0.txt)
install(PROGRAMS ${PLAIT_OPENBLAS} TYPE LIB)
install(FILES ${PLAIT_OPENBLAS_LICENSE} TYPE DOC RENAME openblas.txt)
install(DIRECTORY include/plait TYPE INCLUDE)
install(EXPORT plait NAMESPACE plait:: FILE plait-targets.cmake DESTINATION ${PLAIT_CONFIG_DIR})
install(FILES cmake/plait-config.cmake ${PROJECT_BINARY_DIR}/plait-config-version.cmake
  DESTINATION ${PLAIT_CONFIG_DIR})
