# ./dev sanitize and ./dev fuzz

clang_packages=(clang libclang-rt-dev libomp-dev llvm)

# Builds in build-NAME/, with the sources that match ONLY instrumented: NAME SANITIZERS ONLY TARGET...
build_sanitized() {
  local options
  mapfile -t options < <(cmake_options)
  sanitized=$root/build-$1
  say "Building with -fsanitize=$2 in build-$1/"
  cmake -S "$root" -B "$sanitized" -G Ninja --log-level=WARNING "${options[@]}" \
    -DPLAIT_BUILD_PYTHON=ON -DPLAIT_BUILD_TESTS=ON "-DPython_EXECUTABLE=$python" \
    "-DPLAIT_SANITIZE=$2" "-DPLAIT_SANITIZE_ONLY=$3"
  cmake --build "$sanitized" --target "${@:4}"
}

build_all_sanitized() {
  need_system "${clang_packages[@]}"
  CC=clang CXX=clang++ build_sanitized sanitize address,undefined . plait_tests _C _vision
}

# Python itself is not instrumented, so it needs the runtime loaded first, and leaks by design.
with_runtime() {
  LD_PRELOAD="$1 libstdc++.so.6" PYTHONPATH=$sanitized/python PYTHONMALLOC=malloc \
    ASAN_OPTIONS=${ASAN_OPTIONS:-}:detect_leaks=0:allocator_may_return_null=1 "${@:2}"
}

# Runs both suites, and fails on a report from any process: RUNTIME PYTEST_ARGUMENT...
test_sanitized() {
  local reports=$sanitized/reports status=0
  rm -rf "$reports"
  mkdir "$reports"
  local -x ASAN_OPTIONS=log_path=$reports/report UBSAN_OPTIONS=log_path=$reports/report
  # Beside a preloaded ASan, g++'s UBSan reports to stderr, which pytest would swallow.
  [[ $1 == *clang* ]] || UBSAN_OPTIONS+=:halt_on_error=1
  # The toy device disguises its pointers, so its cached blocks look lost.
  echo leak:libtoy_device >"$sanitized/known-leaks"
  LSAN_OPTIONS=suppressions=$sanitized/known-leaks:print_suppressions=0 \
    "$sanitized/tests/cpp/plait_tests" --gtest_brief=1 || status=1
  with_runtime "$1" pytest_on_all_cpus -m 'not uninstrumented' "${@:2}" || status=1
  # The runtime is also preloaded into mpirun and beside PyTorch, whose faults are not plait's.
  ! grep -rlE 'runtime error|plait::' "$reports" || { say "See those reports" && status=1; }
  return "$status"
}

sanitize_address() {
  build_all_sanitized
  test_sanitized "$(clang++ "-print-file-name=libclang_rt.asan-$(uname -m).so")" "$@"
}

sanitize_short() {
  build_sanitized sanitize-short address,undefined \
    'src/(io/|data/idx|graph/(descr|ir_descr|verify|dynamic/(form|variables|dynamic))|vision/(decoder|jpeg|png)|.*/allocator|core/(storage|memory[.]|packed))' \
    plait_tests _C _vision
  test_sanitized "$(c++ -print-file-name=libasan.so)" \
    tests/python/{files/test_checkpoints,data/test_idx,graph/test_trace,images/test_vision_io}.py
}

sanitize_thread() {
  build_sanitized sanitize-thread thread \
    'src/(core|data|vision)/|cpu/runtime/(allocator|team|threads|waiter)|tests/cpp/(image_loader|threads)' plait_tests
  # The sanitizer cannot run in a widely randomized address space.
  setarch -R "$sanitized/tests/cpp/plait_tests" --gtest_brief=1 \
    '--gtest_filter=ImageLoaderTest.*:Threads.*'
}

run_sanitize() {
  [[ ${1:-address} =~ ^(address|short|thread)$ ]] || refuse_arguments
  need_system "${build_packages[@]}" "${data_packages[@]}" "${test_packages[@]}"
  need_python test oracle
  cd "$root"
  if (($#)); then
    "sanitize_$1" "${@:2}"
  else
    sanitize_thread
    sanitize_address
  fi
}

run_fuzz() {
  need_system "${build_packages[@]}"
  need_python fuzz oracle
  cd "$root"
  build_all_sanitized
  local runtime
  runtime=$("$python" -c 'import atheris; print(atheris.path())')/asan_with_fuzzer.so
  UBSAN_OPTIONS=halt_on_error=1:print_stacktrace=1 with_runtime "$runtime" \
    "$python" tests/fuzz/run.py "$sanitized/fuzz" "$@"
}
