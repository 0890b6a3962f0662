# ./dev build, and ./dev demo, which needs nothing else.

cmake_options() {
  if command -v ccache >/dev/null; then echo -DCMAKE_CXX_COMPILER_LAUNCHER=ccache; fi
  # Other compilers have other warnings, which should not stop a build.
  echo "-DPLAIT_WERROR=$(on_debian_12 && echo ON || echo OFF)"
}

# Builds the given targets, or all.
build() {
  if [[ ! -f $root/build/build.ninja ]]; then
    say "Configuring build/"
    local options
    mapfile -t options < <(cmake_options)
    cmake -S "$root" -B "$root/build" -G Ninja --log-level=WARNING "${options[@]}" \
      -DPLAIT_BUILD_PYTHON=ON -DPLAIT_BUILD_TESTS=ON "-DPython_EXECUTABLE=$python"
  fi
  say "Building; the first time takes some minutes"
  cmake --build "$root/build" --target "${@:-all}"
}

run_build() {
  need_system "${build_packages[@]}"
  need_python
  build "$@"
}

run_demo() {
  need_system "${build_packages[@]}" "${data_packages[@]}"
  [[ $* != *opencl* ]] || need_system "${device_packages[@]}"
  need_python
  build plait_stubs
  exec "$python" -m plait.demo "$@"
}
