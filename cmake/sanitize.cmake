# Instruments the sources whose paths match PLAIT_SANITIZE_ONLY. The others keep their flags, so
# ccache serves them from an ordinary build.
set(PLAIT_SANITIZE_ONLY "." CACHE STRING "A regular expression for the sources to instrument")
set(PLAIT_PARSERS "src/(io|data|vision)/|src/graph/(attributes|description|verify)")

foreach(target plait plait_vision ${PLAIT_PLUGINS} _C _vision plait_tests)
  if(NOT TARGET ${target})
    continue()
  endif()
  # clang leaves its runtime to the program, or to LD_PRELOAD.
  get_property(options TARGET ${target} PROPERTY LINK_OPTIONS)
  list(FILTER options EXCLUDE REGEX "no-undefined|-Wl,-s")
  set_property(TARGET ${target} PROPERTY LINK_OPTIONS ${options} -fsanitize=${PLAIT_SANITIZE})

  get_target_property(sources ${target} SOURCES)
  list(FILTER sources INCLUDE REGEX "${PLAIT_SANITIZE_ONLY}")
  foreach(source ${sources})
    # The two checks left out need type information to be one across libraries.
    set(flags -O1 -g1 -fno-omit-frame-pointer -fsanitize=${PLAIT_SANITIZE} -fno-sanitize=vptr)
    if(CMAKE_CXX_COMPILER_ID MATCHES Clang)
      list(APPEND flags -fno-sanitize=function)
      if(source MATCHES "${PLAIT_PARSERS}")
        list(APPEND flags -fsanitize=fuzzer-no-link)
      endif()
    endif()
    # Instrumented code makes g++ warn falsely.
    set_source_files_properties(${source} TARGET_DIRECTORY ${target} PROPERTIES
      COMPILE_OPTIONS "${flags};-w" SKIP_PRECOMPILE_HEADERS ON)
  endforeach()
endforeach()
