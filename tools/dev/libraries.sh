# ./dev libraries

libraries=$root/build-libraries

# An environment without PyTorch. pip leaves it out when it finds plait.compat's metadata.
need_libraries() {
  local list requirements
  [[ -x $libraries/bin/pip ]] || python3 -m venv "$libraries"
  list=$("$python" "$root/tools/requirements.py" libraries)
  mapfile -t requirements <<<"$list"
  local pip=(env "PYTHONPATH=$root/python/plait/compat/site" "$libraries/bin/python" -m pip install
    --disable-pip-version-check --no-compile --quiet)
  if ! "${pip[@]}" --dry-run --no-index "${requirements[@]}" 2>/dev/null; then
    say "Installing PyTorch's libraries into build-libraries/"
    "${pip[@]}" "${requirements[@]}"
  fi
}

test_libraries() {
  need_libraries
  PYTHONPATH=$PYTHONPATH:$root/benchmarks "$libraries/bin/python" "$root/tests/libraries" "$@"
}

run_libraries() {
  need_system "${build_packages[@]}"
  if [[ ${1:-check} == check ]]; then need_python; else need_python oracle; fi
  build _C _vision
  test_libraries "$@"
}
