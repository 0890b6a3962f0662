# ./dev test

# For tests that mostly wait for one core, or that choose their own number of threads.
pytest_on_all_cpus() {
  OMP_NUM_THREADS=1 "$python" -m pytest -q "--numprocesses=$CMAKE_BUILD_PARALLEL_LEVEL" "$@"
}

# Each process keeps all its threads, so that kernels divide their work as they do for users.
test_python() {
  # PyTorch's idle threads would spin on the cores that the other processes need.
  GOMP_SPINCOUNT=0 "$python" -m pytest -q --durations=10 \
    "--numprocesses=$CMAKE_BUILD_PARALLEL_LEVEL" --maxprocesses=8
}

test_cpp() {
  build/tests/cpp/plait_tests --gtest_brief=1
  "$python" -m plait.run --nproc-per-node 3 --no-python build/tests/cpp/plait_tests \
    --gtest_brief=1 '--gtest_filter=Distributed.*'
}

# The tests of the fastest kernels, with no wider instructions than the given ones.
test_instructions() {
  pytest_on_all_cpus "--cpu=$1" tests/python/ops/convolution/test_winograd.py \
    tests/python/runtime/test_{inference,vector_paths}.py
}

# The runs on OpenCL and on the mock write their kernels here, for NVRTC to compile.
kernel_log=$root/build/kernel-log

test_opencl() {
  rm -rf "$kernel_log"
  mkdir "$kernel_log"
  # PoCL's `basic` device runs kernels in the caller's thread, which suits small tensors.
  PLAIT_KERNEL_LOG=$kernel_log POCL_DEVICES=basic pytest_on_all_cpus --device=opencl
}

test_mock_cuda() {
  PLAIT_KERNEL_LOG=$kernel_log PLAIT_CUDA_PATH=$root/build/tests/cuda PLAIT_CACHE_DIR='' \
    pytest_on_all_cpus --device=cuda tests/python/devices/test_device_{kernels,attention,fusion,runtime}.py
}

# Builds and runs the C++ example as a user would: against an installed copy that was moved.
test_installation() {
  scratch=$(mktemp -d)
  trap 'rm -rf "$scratch"' EXIT
  cmake --install "$root/build" --prefix "$scratch/installed" >/dev/null
  mv "$scratch/installed" "$scratch/prefix"
  cmake -S "$root/examples/cpp" -B "$scratch/build" -G Ninja --log-level=WARNING \
    "-DCMAKE_PREFIX_PATH=$scratch/prefix"
  cmake --build "$scratch/build"
  say "Running it for one epoch on 16 random images"
  "$python" - "$scratch" <<'END'
import pathlib, random, struct, sys
random.seed(0)
images = struct.pack(">4I", 0x803, 16, 28, 28) + random.randbytes(16 * 28 * 28)
labels = struct.pack(">2I", 0x801, 16) + bytes(n % 10 for n in range(16))
for split in ("train", "t10k"):
    pathlib.Path(sys.argv[1], f"{split}-images-idx3-ubyte").write_bytes(images)
    pathlib.Path(sys.argv[1], f"{split}-labels-idx1-ubyte").write_bytes(labels)
END
  "$scratch/build/fashion_mnist" "$scratch" 1 "$scratch/checkpoint.safetensors"
  test -s "$scratch/checkpoint.safetensors"
  say "Building examples/device against the installed headers, and running the op table on it"
  cmake -S "$root/examples/device" -B "$scratch/device" -G Ninja --log-level=WARNING \
    "-DCMAKE_PREFIX_PATH=$scratch/prefix" -DCMAKE_BUILD_TYPE=Release
  cmake --build "$scratch/device"
  PLAIT_TOY_DEVICE=$scratch/device/libtoy_device.so \
    pytest_on_all_cpus --device=toy tests/python/ops/test_op_table.py
}

# pytest runs in the root, where its settings are. A path may also start from the caller's folder.
run_pytest() {
  local argument previous='' arguments=()
  for argument; do
    if [[ $argument != /* && -e ${argument%%::*} && $previous != -[km] ]]; then
      argument=$PWD/$argument
    fi
    arguments+=("$argument")
    previous=$argument
  done
  cd "$root"
  exec "$python" -m pytest "${arguments[@]}"
}

prepare_tests() {
  need_system "${build_packages[@]}" "${data_packages[@]}" "${test_packages[@]}" \
    "${device_packages[@]}"
  need_python test oracle
}

run_test() {
  if (($#)); then
    prepare_tests
    build plait_stubs toy_device mock_cuda
    run_pytest "$@"
  fi
  cd "$root"
  report_stages_on_exit
  required_stage "Packages" prepare_tests
  required_stage "Build" build
  stage "C++ tests" test_cpp
  stage "Python tests" test_python
  stage "PyTorch's libraries" test_libraries
  stage "Kernels with AVX2" test_instructions avx2
  stage "Portable kernels" test_instructions portable
  stage "OpenCL" test_opencl
  stage "CUDA on a mock driver" test_mock_cuda
  stage "NVRTC" "$python" tools/compile_kernels.py build/libplait_cuda.so "$kernel_log"
  stage "Parsers under sanitizers" sanitize_short
  stage "Examples against an installed copy" test_installation
}
