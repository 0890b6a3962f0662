# ./dev lint and ./dev format

clang_format() {
  find "$root"/{include,src,python/bindings,tests,examples} -name 'build*' -type d -prune -o \
    \( -name '*.h' -o -name '*.cpp' \) -exec clang-format "$@" {} +
}

prepare_lint() {
  need_system "${build_packages[@]}" "${format_packages[@]}" "${lint_packages[@]}"
  need_python lint
}

run_lint() {
  cd "$root"
  report_stages_on_exit
  required_stage "Packages" prepare_lint
  required_stage "Build" build plait_stubs
  stage "clang-format" clang_format --dry-run --Werror
  stage "ruff format" "$python" -m ruff format --check
  stage "Direction of includes" "$python" tools/includes.py
  stage "Direction of calls" "$python" tools/symbols.py build
  stage "Import cycles" "$python" tools/import_cycles.py
  stage "ruff check" "$python" -m ruff check
  stage "mypy" "$python" -m mypy
  stage "clang-tidy" "$python" tools/tidy.py
}

run_format() {
  need_system "${format_packages[@]}"
  need_python lint
  clang_format -i
  "$python" -m ruff check --select I --fix --quiet "$root"
  "$python" -m ruff format "$root"
}
