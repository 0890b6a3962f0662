# Fourier transforms are DUCC's. They are compiled into one library for each width of vectors, of
# which plait loads the widest that the processor has when it first needs one.
execute_process(
  COMMAND ${Python_EXECUTABLE} -B ${PROJECT_SOURCE_DIR}/tools/fetch_source.py
    ducc0 0.42.0 4e11c59b53a43355b053aebb2a62ee16eebeed026575f7d216cf09d437ce52ef
  OUTPUT_VARIABLE archive OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
cmake_path(GET archive FILENAME folder)
string(REPLACE .tar.gz /src folder ${folder})
set(PLAIT_DUCC_DIR ${PROJECT_BINARY_DIR}/ducc/${folder})

# The rest of DUCC is only under the GPL, so just these files are unpacked. Each starts with its BSD
# licence, which goes wherever the libraries do.
set(files
  fft/fft.h fft/fft1d_impl.h infra/aligned_array.h infra/error_handling.h infra/mav.h
  infra/misc_utils.h infra/simd.h infra/string_utils.h infra/threading.cc infra/threading.h
  infra/useful_macros.h math/cmplx.h math/unity_roots.h)
list(TRANSFORM files PREPEND ${folder}/ducc0/ OUTPUT_VARIABLE patterns)
file(ARCHIVE_EXTRACT INPUT ${archive} DESTINATION ${PROJECT_BINARY_DIR}/ducc PATTERNS ${patterns})
set(PLAIT_DUCC_LICENSE ${PROJECT_BINARY_DIR}/ducc/ducc0)
file(WRITE ${PLAIT_DUCC_LICENSE} "plait uses these files of DUCC under their BSD licence.\n")
foreach(name ${files})
  file(READ ${PLAIT_DUCC_DIR}/ducc0/${name} text)
  if(NOT text MATCHES "^(.*SPDX-License-Identifier: BSD-3-Clause.*SUCH DAMAGE\\.[ \n*]*/)")
    message(FATAL_ERROR "Expected a BSD licence in DUCC's ${name}")
  endif()
  file(APPEND ${PLAIT_DUCC_LICENSE} "\n${name}\n\n${CMAKE_MATCH_1}\n")
endforeach()

function(plait_add_ducc_objects name source)
  add_library(${name} OBJECT ${source})
  target_include_directories(${name} PRIVATE include src)
  target_include_directories(${name} SYSTEM PRIVATE ${PLAIT_DUCC_DIR})
  target_compile_definitions(${name} PRIVATE DUCC0_NO_LOWLEVEL_THREADING)
  target_compile_options(${name} PRIVATE -ffp-contract=fast ${ARGN})
  # clang-tidy, which goes by the exported commands, would spend its time on DUCC.
  set_target_properties(${name} PROPERTIES
    POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden EXPORT_COMPILE_COMMANDS OFF)
endfunction()
plait_add_ducc_objects(plait_ducc_serial ${PLAIT_DUCC_DIR}/ducc0/infra/threading.cc)

function(plait_add_fft name)
  plait_add_ducc_objects(${name}_passes src/backends/cpu/ducc/passes.cpp ${PLAIT_WARNINGS} ${ARGN})
  set(sources ${PLAIT_DUCC_SOURCES})
  list(FILTER sources EXCLUDE REGEX "passes\\.cpp$")
  add_library(${name} MODULE ${sources})
  target_include_directories(${name} PRIVATE src)
  target_link_libraries(${name} PRIVATE plait ${name}_passes plait_ducc_serial Threads::Threads)
  target_compile_options(${name} PRIVATE -ffp-contract=fast ${PLAIT_WARNINGS} ${ARGN})
  target_link_options(${name} PRIVATE LINKER:--no-undefined)
  set_target_properties(${name} PROPERTIES INSTALL_RPATH $ORIGIN CXX_VISIBILITY_PRESET hidden)
  add_dependencies(plait_fourier ${name})
  set(PLAIT_PLUGINS ${PLAIT_PLUGINS} ${name} PARENT_SCOPE)
endfunction()
add_custom_target(plait_fourier)
plait_add_fft(plait_fft)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  plait_add_fft(plait_fft_avx2 -mavx2 -mfma)
  plait_add_fft(plait_fft_avx512 -mavx512f -mavx512dq -mavx512vl -mfma)
endif()
