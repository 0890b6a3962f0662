# ./dev gpu-check

run_gpu-check() {
  local wheels=("$root"/dist/*.whl)
  if [[ -d $root/build || ! -f ${wheels[0]} ]]; then
    need_system "${build_packages[@]}"
    [[ $* != *opencl* ]] || need_system "${device_packages[@]}"
    need_python test oracle
    build _C _vision
    exec "$python" "$root/tools/check_device.py" "$@"
  fi
  scratch=$(mktemp -d)
  trap 'rm -rf "$scratch"' EXIT
  python3 -m pip install --quiet --disable-pip-version-check --no-index --no-deps \
    --find-links "$root/dist" --target "$scratch" plait
  PYTHONPATH=$scratch${PYTHONPATH#"$root/python"} python3 "$root/tools/check_device.py" "$@"
}
