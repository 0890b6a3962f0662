# Puts OpenBLAS beside the library, which loads it when it first needs LAPACK. This is the build that
# is published for NumPy and SciPy. It knows current processors, needs no Fortran runtime, and
# prefixes its names.
block(PROPAGATE PLAIT_OPENBLAS PLAIT_OPENBLAS_LICENSE)
  set(version 0.3.34.481.8)
  set(hash_x86_64 b4001180d73ecec8b787857ed6116286ea6b078f51bb5ea1812c3009376a4981)
  set(hash_aarch64 af9132d200ce89868e09c15d73ec941f85fab6dca44e533b1be1c2248e139558)

  set(cpu ${CMAKE_SYSTEM_PROCESSOR})
  if(NOT DEFINED hash_${cpu})
    message(FATAL_ERROR "cmake/openblas.cmake names no OpenBLAS for the processor ${cpu}")
  endif()
  set(unpacked ${PROJECT_BINARY_DIR}/openblas)
  set(PLAIT_OPENBLAS ${PROJECT_BINARY_DIR}/libplait_openblas.so)
  set(PLAIT_OPENBLAS_LICENSE ${unpacked}/scipy_openblas32-${version}.dist-info/licenses/LICENSE.txt)
  if(NOT EXISTS ${PLAIT_OPENBLAS} OR NOT EXISTS ${PLAIT_OPENBLAS_LICENSE})
    execute_process(
      COMMAND ${Python_EXECUTABLE} -B ${PROJECT_SOURCE_DIR}/tools/fetch_source.py
        scipy-openblas32 ${version} ${hash_${cpu}}
        --wheel py3-none-manylinux_2_27_${cpu}.manylinux_2_28_${cpu}
      OUTPUT_VARIABLE wheel OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
    file(REMOVE_RECURSE ${unpacked})
    file(ARCHIVE_EXTRACT INPUT ${wheel} DESTINATION ${unpacked})
    file(RENAME ${unpacked}/scipy_openblas32/lib/libscipy_openblas.so ${PLAIT_OPENBLAS})
  endif()
endblock()
