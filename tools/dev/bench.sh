# ./dev bench

run_bench() {
  need_system "${build_packages[@]}"
  if [[ ${1:-} == launches ]]; then
    need_python
    build _C plait_devices mock_cuda
    exec "$python" "$root/benchmarks/launches.py" "${@:2}"
  fi
  need_python oracle
  build _C _vision
  if [[ $# == 0 || $1 == report ]]; then
    need_python oracle bench
    exec "$python" "$root/benchmarks/report.py" "${@:2}"
  fi
  if [[ $1 == inference ]]; then
    need_python oracle bench
    # Without its dependencies, since one of those reports its use to Intel.
    local peer=$root/build/openvino
    [[ -d $peer ]] || "$python" -m pip install --disable-pip-version-check --no-deps \
      --target "$peer" 'openvino>=2026.5,<2027'
    PYTHONPATH=$PYTHONPATH:$peer exec "$python" "$root/benchmarks/inference.py" "${@:2}"
  fi
  if [[ $1 == libraries ]]; then
    need_libraries
    local site
    site=$("$libraries/bin/python" -c 'import sysconfig; print(sysconfig.get_path("purelib"))')
    PYTHONPATH=$PYTHONPATH:$site exec "$python" "$root/benchmarks/libraries.py" "${@:2}"
  fi
  [[ $1 != growth ]] || exec "$python" "$root/benchmarks/growth.py"
  [[ $1 != sharing ]] || exec "$python" "$root/benchmarks/sharing.py" "${@:2}"
  [[ $1 != tiled ]] || exec "$python" "$root/benchmarks/tiled.py" "${@:2}"
  [[ $1 != soak ]] || exec "$python" "$root/benchmarks/soak.py" "${@:2}"
  [[ $1 != ops ]] || exec "$python" "$root/benchmarks/ops.py" "${@:2}"
  [[ $1 != transforms ]] || exec "$python" "$root/benchmarks/transforms.py" "${@:2}"
  [[ $1 != linalg ]] || exec "$python" "$root/benchmarks/linalg.py" "${@:2}"
  [[ $1 != augmentations ]] || exec "$python" "$root/benchmarks/augmentations.py" "${@:2}"
  [[ $1 != cores ]] || exec "$python" "$root/benchmarks/many_cores.py" plait "${@:2}"
  [[ $1 != ranks ]] || exec "$python" "$root/benchmarks/scaling.py" "${@:2}"
  if [[ $1 == loaders ]]; then
    local photos=${2:?"expected a folder of photos, with one folder for each class"}
    local compare=("$python" "$root/benchmarks/compare.py" --script)
    "${compare[@]}" "$root/benchmarks/loader_rate.py" "$photos=2.5"
    exec "${compare[@]}" "$root/benchmarks/worker_rate.py" "photos:$photos=1" small=1
  fi
  local targets=("$@")
  if [[ $1 == compile ]]; then
    local status=0
    mapfile -t targets <"$root/benchmarks/targets_compile.txt"
    "$python" "$root/benchmarks/compile_cost.py" || status=1
    "$python" "$root/benchmarks/compare.py" --mode compile --peer tuned "${targets[@]}" || status=1
    exit "$status"
  fi
  [[ $1 != eager ]] || mapfile -t targets <"$root/benchmarks/targets.txt"
  exec "$python" "$root/benchmarks/compare.py" "${targets[@]}"
}
