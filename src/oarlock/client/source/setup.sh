# setup.sh CODE PACKAGES [COMMAND...]
# Unpacks the archive beside it into CODE and installs its requirements into PACKAGES, both once,
# and then becomes COMMAND. The client puts $checksum and $requirements above these lines.
set -eu
archive=${0%/*} code=$1 packages=$2
shift 2

fail() {
  echo "Error: $*" >&2
  exit 1
}

unpack() {
  for tool in sha256sum gzip tar; do
    command -v $tool >/dev/null || fail "the image has no $tool, which --code needs: use another"
  done
  found=$(cat "$archive"/part-* | sha256sum)
  [ "${found%% *}" = "$checksum" ] ||
    fail "the shipped code is damaged: delete its oarlock-code Secrets, and submit the job again"
  cat "$archive"/part-* | tar -xzf - -C "$code"
}

# Into a virtual environment that also sees the image's packages. So pip neither fetches PyTorch
# again nor removes anything of the image's, and needs no root.
install() (
  python=$(command -v python || command -v python3) ||
    fail "the image has no Python, which --requirements needs: use another"
  "$python" -I - "$packages" <<'END'
import glob, os, site, sys, venv
home = sys.argv[1]
venv.create(home, symlinks=True, system_site_packages=sys.prefix == sys.base_prefix)
own = glob.glob(home + "/lib/*/site-packages")[0]
if not os.path.exists(home + "/site"):
    os.symlink(own, home + "/site")
with open(own + "/image.pth", "w") as file:
    for folder in site.getsitepackages():
        print("import site; site.addsitedir(%r)" % folder, file=file)
END
  cd "$code"
  python=$packages/bin/python
  [ -w "${TMPDIR:-/tmp}" ] || export TMPDIR="$packages"
  "$python" -c 'import pip' 2>/dev/null || "$python" -m ensurepip >/dev/null ||
    fail "the image has no pip, which --requirements needs: use another"
  "$python" -m pip install --disable-pip-version-check --no-input --no-warn-script-location \
    -r "$requirements" 2>"$packages/errors" && status=0 || status=$?
  cat "$packages/errors" >&2
  why=$(grep -i '^error' "$packages/errors" | tail -n 1)
  [ $status = 0 ] || fail "cannot install ${requirements##*/} (${why#*: })"
)

# The replicas of a local run share one copy, which the first to get the lock makes.
prepare() {
  if command -v flock >/dev/null; then flock 9 || :; fi
  [ ! -e "$packages/ready" ] || return 0
  unpack
  [ -z "$requirements" ] || install
  : >"$packages/ready"
} 9>"$packages/lock"

# A container's first process ignores a signal that it has no trap for, and a trap runs at once
# only during `wait`.
trap 'exit 143' TERM
prepare &
wait $!

if [ -n "$requirements" ]; then
  # The image's own launchers start the image's Python. torchrun can be told otherwise.
  export PATH="$packages/bin:$PATH" PYTHONPATH="${PYTHONPATH:+$PYTHONPATH:}$packages/site"
  export PYTHON_EXEC="${PYTHON_EXEC:-$packages/bin/python}"
fi
[ $# = 0 ] || command -v -- "$1" >/dev/null || {
  echo "Error: $1 is not found, or not executable: correct it, or add it to the requirements" >&2
  exit 127
}
exec "$@"
