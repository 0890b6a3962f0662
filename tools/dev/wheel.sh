# ./dev wheel

# Points $python at an environment of that version, which comes from PATH or else from conda-forge.
use_python() {
  venv=$root/build-python$1
  python=$venv/bin/python
  if [[ -x $venv/bin/pip ]]; then
    return
  elif "python$1" --version &>/dev/null; then
    "python$1" -m venv "$venv"
  elif command -v micromamba >/dev/null; then
    micromamba create --yes --quiet --prefix "$venv" --channel conda-forge "python=$1" pip
  else
    say "There is no python$1 on PATH, nor a micromamba to fetch it"
    exit 1
  fi
}

# Copies the licences of what a wheel bundles or has compiled in to the given folder.
collect_notices() {
  local package site
  mkdir "$1"
  site=$("$python" -c "import sysconfig; print(sysconfig.get_path('purelib'))")
  cp "$site"/nanobind-*.dist-info/licenses/LICENSE "$1/nanobind"
  if ! on_debian_12; then
    say "Before you share this wheel, add the licences of the libraries in its plait.libs/"
    return
  fi
  for package in "${library_packages[@]}" libgomp1; do
    cp "/usr/share/doc/$package/copyright" "$1/${package%-dev}"
  done
  cp /usr/share/common-licenses/{Apache-2.0,GPL-3} "$1" # Debian's notices only point to these
}

run_wheel() {
  if (($#)); then
    [[ $# == 2 && $1 == --python && $2 =~ ^3\.[0-9]+$ ]] || refuse_arguments
    use_python "$2"
  fi
  need_system "${build_packages[@]}"
  need_python wheel
  say "Building a wheel in dist/"
  scratch=$(mktemp -d)
  trap 'rm -rf "$scratch"' EXIT
  collect_notices "$scratch/notices"
  # Under its other name, the compiler would miss in ccache.
  CXX=${CXX:-c++} CMAKE_ARGS=$(cmake_options | xargs) "$python" -m pip wheel --verbose \
    --disable-pip-version-check --no-build-isolation --no-deps --wheel-dir "$scratch" \
    "--config-settings=cmake.define.PLAIT_NOTICES=$scratch/notices" "$root"
  # MPI's library must be the one that belongs to the machine's launcher.
  PATH=$venv/bin:$PATH "$python" -m auditwheel repair --exclude 'libmpi.so*' \
    --wheel-dir "$root/dist" "$scratch"/*.whl
}
