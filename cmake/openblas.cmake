# Puts OpenBLAS beside the library, which loads it when it first needs LAPACK. This is the build that
# OpenBLAS's makers publish for NumPy and SciPy. It knows current processors, needs no Fortran
# runtime, and prefixes its names. For a build without a network, give the file as PLAIT_OPENBLAS_WHEEL.
set(PLAIT_OPENBLAS_WHEEL "" CACHE FILEPATH "A copy of the scipy-openblas32 wheel that is named here")

block(PROPAGATE PLAIT_OPENBLAS PLAIT_OPENBLAS_LICENSE)
  set(release scipy_openblas32-0.3.34.481.8)
  set(folder_x86_64 e2/6a/e94710642366bbc772da948914a29f27c54402175d57105ce6b85e76ed38)
  set(hash_x86_64 b4001180d73ecec8b787857ed6116286ea6b078f51bb5ea1812c3009376a4981)
  set(folder_aarch64 8e/d2/22aeff12ca81ce3e1d4927dc3b2e7fc09523f077b0a5c3bc4b6d9352e836)
  set(hash_aarch64 af9132d200ce89868e09c15d73ec941f85fab6dca44e533b1be1c2248e139558)

  set(cpu ${CMAKE_SYSTEM_PROCESSOR})
  if(NOT DEFINED hash_${cpu})
    message(FATAL_ERROR "cmake/openblas.cmake names no OpenBLAS for the processor ${cpu}")
  endif()
  set(name ${release}-py3-none-manylinux_2_27_${cpu}.manylinux_2_28_${cpu}.whl)
  set(url https://files.pythonhosted.org/packages/${folder_${cpu}}/${name})
  if(PLAIT_OPENBLAS_WHEEL)
    set(url file://${PLAIT_OPENBLAS_WHEEL})
  endif()

  set(unpacked ${PROJECT_BINARY_DIR}/${release})
  set(PLAIT_OPENBLAS ${PROJECT_BINARY_DIR}/libplait_openblas.so)
  set(PLAIT_OPENBLAS_LICENSE ${unpacked}/${release}.dist-info/licenses/LICENSE.txt)
  if(NOT EXISTS ${PLAIT_OPENBLAS} OR NOT EXISTS ${PLAIT_OPENBLAS_LICENSE})
    file(DOWNLOAD ${url} ${unpacked}/${name} EXPECTED_HASH SHA256=${hash_${cpu}} TLS_VERIFY ON)
    file(ARCHIVE_EXTRACT INPUT ${unpacked}/${name} DESTINATION ${unpacked})
    file(RENAME ${unpacked}/scipy_openblas32/lib/libscipy_openblas.so ${PLAIT_OPENBLAS})
  endif()
endblock()
