# setup.sh CODE PACKAGES [COMMAND...]
# setup.sh --ended LOG EXIT_CODE LOG_FAILED, which the agent runs when it leaves
#
# Unpacks the archive beside it into CODE and installs its requirements into PACKAGES, both once,
# and then runs COMMAND. The client puts $checksum, $requirements, $builds and $has_code above these
# lines. model/results.py has the names that this script shares with the rest of Oarlock.
set -eu
archive=${0%/*} code=$1 packages=$2
[ "$1" != --ended ] || code=${2%/.oarlock/logs/*}
state=$code/.oarlock/setup

fail() {
  echo "Error: $*" >&2
  exit 1
}

is_full() {
  df -Pk "$code" 2>/dev/null | awk 'NR == 2 { full = $2 > 0 && $4 < 1024 } END { exit !full }'
}

cannot_write() {
  ! is_full || fail "the results volume is full"
  fail "user $(id -u) cannot write to the results volume: make its top folder writable, or set" \
    "securityContext.fsGroup"
}

unpack() {
  for tool in sha256sum gzip tar; do
    command -v $tool >/dev/null || fail "the image has no $tool, which --code needs: use another"
  done
  found=$(cat "$archive"/part-* | sha256sum)
  [ "${found%% *}" = "$checksum" ] ||
    fail "the shipped code is damaged: delete its oarlock-code Secrets, and submit the job again"
  cat "$archive"/part-* | tar -xzof - -C "$code" || cannot_write
  # With this list, a copy that kept a shipped file's time is still known to be new.
  (cd "$code" && find . -xdev ! -type d) >"$state/shipped" 2>/dev/null || :
}

# Replicas may share the folder across nodes, where mkdir is the one lock that always works. Each
# attempt has its own, so that a replica which died while it unpacked holds nobody up.
unpack_once() {
  [ ! -e "$state/ready" ] || return 0
  mkdir -p "$state" || cannot_write
  lock=$state/lock-${OARLOCK_ATTEMPT:-0} mine=${OARLOCK_REPLICA:-mine} waits=0
  until mkdir "$lock" 2>/dev/null || [ -e "$lock/$mine" ] || [ $((waits += 1)) -gt 3000 ]; do
    [ ! -e "$state/ready" ] || return 0
    [ -d "$lock" ] || [ $waits -lt 50 ] || cannot_write
    sleep 0.1
  done
  trap 'rm -rf "$lock"' EXIT
  touch "$lock/$mine" || cannot_write
  [ -e "$state/ready" ] || unpack
  touch "$state/ready" || cannot_write
  trap - EXIT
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
  # pip builds a local package in its source folder, which other replicas may share.
  if [ -n "$builds" ] && command -v flock >/dev/null; then
    exec 8>>"$state/build"
    flock 8 || :
  fi
  "$python" -m pip install --disable-pip-version-check --no-input --no-warn-script-location \
    -r "$requirements" 2>"$packages/errors" && status=0 || status=$?
  cat "$packages/errors" >&2
  why=$(grep -i '^error' "$packages/errors" | tail -n 1)
  [ $status = 0 ] || fail "cannot install ${requirements##*/} (${why#*: })"
)

# The replicas of a local run share the packages, which the first to get the lock installs.
prepare() {
  if command -v flock >/dev/null; then flock 9 || :; fi
  [ ! -e "$packages/ready" ] || return 0
  unpack_once
  [ -z "$requirements" ] || install
  : >"$packages/ready"
} 9>"$packages/lock"

# Prints how many files are new or changed, their bytes, the number of logs and some top names.
# Prints nothing if it could not look at everything in a short time.
count_results() {
  cd "$code" && {
    timeout 2 find . -xdev \( -path ./.oarlock/setup -o -name __pycache__ \) -prune -o \
      ! -type d -exec stat -c '%s %Y %n' {} + && echo end
  } | awk -v list="$state/shipped" '
    BEGIN { while ((getline name <list) > 0) shipped[name] }
    { ended = $0 == "end"; name = substr($0, length($1 $2) + 3) }
    ended || ($2 == 946684800 && name in shipped) { next }
    index(name, "./.oarlock/logs/") == 1 { logs++; next }
    { files++; bytes += $1; split(name, parts, "/") }
    !(parts[2] in seen) && ++tops <= 8 { seen[parts[2]]; names = names "/" substr(parts[2], 1, 60) }
    END { if (ended) printf "\noarlock-made %d %.0f %d%s\n", files, bytes, logs, names }'
}

# The kubelet puts this file in the pod's status. It would put a failed container's last lines
# there if the file were empty, so those come first.
leave_message() {
  message=/dev/termination-log
  [ $status = 0 ] || ! is_full || {
    echo "Error: the results volume is full"
    return
  }
  [ -w $message ] && { [ $status = 0 ] || [ $copied = 0 ]; } || return
  [ -z "${OARLOCK_RESULTS_SHARED:-}" ] || [ "${OARLOCK_RANK:-0}" = 0 ] || return
  made=$(count_results 2>/dev/null) && [ -n "$made" ] || return
  [ $status = 0 ] || [ -s $message ] || tail -c 2048 "$log" >$message
  printf '%s\n' "$made" >>$message
}

# A container's processes are killed when its first one ends, so this shell stays until the last
# output is copied, and passes signals on.
run_with_log() {
  set +e
  # A shell starts a background command with these two ignored.
  if env --default-signal=INT true 2>/dev/null; then set -- env --default-signal=INT,QUIT "$@"; fi
  (trap '' HUP TERM && exec tee -a "$log") <"$pipe" &
  copier=$!
  exec 3<&0
  "$@" <&3 3<&- >"$pipe" 2>&1 &
  child=$! again=yes
  for signal in HUP INT QUIT TERM USR1 USR2; do
    trap "again=yes; kill -s $signal $child 2>/dev/null" $signal
  done
  while [ -n "$again" ]; do
    again=
    wait $child 2>/dev/null
    status=$?
  done
  # A process that the command left running would hold the pipe open.
  trap '' HUP INT QUIT TERM USR1 USR2
  [ $$ != 1 ] || kill -TERM -1 2>/dev/null
  (sleep 5 && kill -s KILL $copier) >/dev/null 2>&1 &
  wait $copier 2>/dev/null
  copied=$?
  leave_message
  exit $status
}

if [ "$1" = --ended ]; then
  # The last lines are the agent's to leave, since it masks secrets in them.
  log=/dev/null status=$3 copied=$4
  leave_message || :
  exit
fi
shift 2

# Without this variable the folder is an emptyDir, though the job was promised a volume.
[ $# = 0 ] || [ -z "$has_code" ] || [ "${OARLOCK_LOG+set}" ] ||
  fail "the operator gave the job no volume for results: upgrade it, or submit with --results none"

# A container's first process ignores a signal that it has no trap for, and a trap runs at once
# only during `wait`.
trap 'exit 143' TERM
prepare &
wait $!

[ -z "$has_code" ] || cd "$code"
if [ -n "$requirements" ]; then
  # The image's own launchers start the image's Python. torchrun can be told otherwise.
  export PATH="$packages/bin:$PATH" PYTHONPATH="${PYTHONPATH:+$PYTHONPATH:}$packages/site"
  export PYTHON_EXEC="${PYTHON_EXEC:-$packages/bin/python}"
fi
[ $# = 0 ] || command -v -- "$1" >/dev/null || {
  echo "Error: $1 is not found, or not executable: correct it, or add it to the requirements" >&2
  exit 127
}
log=${OARLOCK_LOG:-} pipe=$packages/output
unset OARLOCK_LOG
if [ $# != 0 ] && [ -n "$log" ] && [ ! -t 1 ] && mkdir -p "${log%/*}"; then
  if [ -n "${OARLOCK_AGENT:-}" ]; then
    # The agent must be the first process, and sees all output anyway.
    export OARLOCK_LOG="$log" OARLOCK_SETUP="$0"
  elif command -v tee >/dev/null && rm -f "$pipe" && mkfifo "$pipe"; then
    run_with_log "$@"
  fi
fi
exec "$@"
