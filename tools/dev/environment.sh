# What every command needs: system packages, a Python environment and variables.

venv=$root/.venv
python=$venv/bin/python

# Debian's oneDNN asks CMake for OpenCL, although plait uses only its CPU half.
library_packages=(
  libdnnl-dev ocl-icd-opencl-dev libhwy-dev libfmt-dev nlohmann-json3-dev libxxhash-dev
  zlib1g-dev libjpeg62-turbo-dev libpng-dev libxbyak-dev libclblast-dev libvkfft-dev
  libboost1.81-dev
)
# Debian ranks Open MPI above MPICH, so `mpirun` and `mpicc` stay Open MPI's.
build_packages=(
  g++ cmake ninja-build ccache pkgconf python3-dev python3-venv libgtest-dev libopenmpi-dev
  openmpi-bin libmpich-dev "${library_packages[@]}"
)
format_packages=(clang-format python3-venv)
lint_packages=(clang-tidy libclang-rt-dev libomp-dev)
# clang reads the public headers for the record of the API.
test_packages=(clang iproute2)
# An OpenCL driver that runs on the CPU.
device_packages=(pocl-opencl-icd)
data_packages=(dataset-fashion-mnist)

# nproc overlooks a container's quota, which is a time and a period in cgroups v1 and v2.
usable_cpus() {
  { cat /sys/fs/cgroup/{cpu.max,cpu/cpu.cfs_{quota,period}_us} 2>/dev/null || true; } | xargs |
    awk -v n="$(nproc)" '{ print ($1 + 0 > 0 && $1 / $2 < n ? int(($1 + $2 - 1) / $2) : n) }'
}

# With relative paths in its keys, ccache serves every clone of the repository.
export CCACHE_BASEDIR=$root CCACHE_NOHASHDIR=1
export CCACHE_SLOPPINESS=pch_defines,time_macros # needed for precompiled headers
export CMAKE_BUILD_PARALLEL_LEVEL=${CMAKE_BUILD_PARALLEL_LEVEL:-$(usable_cpus)}
export PYTHONPATH=$root/python${PYTHONPATH:+:$PYTHONPATH}
# Packages are installed without bytecode, and each process would otherwise compile PyTorch again.
unset PYTHONDONTWRITEBYTECODE

say() { printf '==> %s\n' "$*" >&2; }

on_debian_12() {
  grep -qsx 'ID=debian' /etc/os-release && grep -qsx 'VERSION_ID="12"' /etc/os-release
}

need_system() {
  local package installed missing=() sudo=()
  installed=$(dpkg-query -W -f '${db:Status-Status} ${Package}\n' "$@" 2>/dev/null || true)
  for package; do
    grep -qxF "installed $package" <<<"$installed" || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  if ! on_debian_12; then
    say "This is not Debian 12, so nothing is installed. Your system needs its equivalents of:"
    say "  ${missing[*]}"
    return
  fi
  if ((EUID != 0)) && ! command -v sudo >/dev/null; then
    say "System packages are missing, and there is no sudo. Run this as root, then try again:"
    say "  apt-get update && apt-get install --no-install-recommends ${missing[*]}"
    exit 1
  fi
  say "Installing system packages: ${missing[*]}"
  ((EUID == 0)) || sudo=(sudo)
  "${sudo[@]}" apt-get update -q
  "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -qy --no-install-recommends "${missing[@]}"
}

# Installs what building and running need, and the given dependency groups of pyproject.toml.
need_python() {
  local list requirements
  if [[ ! -x $venv/bin/pip ]]; then
    say "Creating ${venv#"$root"/}"
    python3 -m venv "$venv"
  fi
  list=$("$python" "$root/tools/requirements.py" "$@")
  mapfile -t requirements <<<"$list"
  local pip=("$python" -m pip install --disable-pip-version-check --no-compile)
  if ! "${pip[@]}" --dry-run --no-index --quiet "${requirements[@]}" 2>/dev/null; then
    say "Installing Python packages into ${venv#"$root"/}: ${requirements[*]}"
    if [[ " $* " == *" oracle "* ]]; then
      say "PyTorch, which plait is compared with, is a download of several GB"
    fi
    "${pip[@]}" "${requirements[@]}"
  fi
  # A linked .venv belongs to another checkout, and keeps importing that one.
  if [[ ! -L $venv ]]; then
    local site
    site=$("$python" -c 'import sysconfig; print(sysconfig.get_path("purelib"))')
    echo "$root/python" >"$site/plait.pth"
  fi
}
