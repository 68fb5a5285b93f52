# Sourced. `need PROGRAM=PACKAGE...` puts each program on PATH, from conda-forge if it is not there yet.

# Not in the checkout, which the user that PostgreSQL runs as may be unable to read.
tools=${TENTER_TOOLS:-/tmp/tenter-tools-$(id -u)}
mkdir -p "$tools"
[[ -O $tools ]] || { echo "$tools is somebody else's; set TENTER_TOOLS" >&2 && exit 2; }
PATH=$PATH:$tools/env/bin
# These come first, since Debian's /usr/bin/psql is a slow script around this one and the tests call it thousands of times.
for debian in /usr/lib/postgresql/*/bin; do
  if [[ -x $debian/initdb ]]; then PATH=$debian:$PATH; fi
done

need() {
  local missing=() wanted verb=create
  for wanted; do
    command -v "${wanted%%=*}" >/dev/null || missing+=("${wanted#*=}")
  done
  ((${#missing[@]})) || return 0
  command -v micromamba >/dev/null || { echo "install micromamba, or these: ${missing[*]}" >&2 && exit 2; }
  if [[ -d $tools/env/conda-meta ]]; then verb=install; fi
  micromamba "$verb" --quiet --yes --prefix "$tools/env" --channel conda-forge "${missing[@]}"
}

# Runs a command after a line that says when, so that a log shows where the time went.
export STEPS_BEGAN=${STEPS_BEGAN:-$(date +%s)}
step() {
  echo "[$(($(date +%s) - STEPS_BEGAN)) s] ${*:1:6}"
  "$@"
}

# Runs two functions at once, and fails if either does. What the first prints comes after the second's.
side_by_side() (
  log=$(mktemp)
  trap 'cat "$log"; rm "$log"' EXIT
  set -eo pipefail
  # Nothing goes through this pipe. Unlike `&`, it lets Ctrl-C reach both.
  "$1" >"$log" 2>&1 | "$2" </dev/null
)

# conda-forge has no Chromium, so it comes from the system's packages.
need_chromium() {
  if [[ -n ${CHROMIUM:-} ]] || command -v chromium >/dev/null; then return 0; fi
  if ((EUID)) || ! command -v apt-get >/dev/null; then
    echo "install Chromium, and set CHROMIUM to its path if it is not on PATH as chromium" >&2 && exit 2
  fi
  # A source that is down, and has nothing to do with Chromium, must not stall or fail this.
  local apt=(apt-get -o Acquire::Retries=2 -o Acquire::http::Timeout=30 -o Acquire::https::Timeout=30)
  "${apt[@]}" update -qq || true
  DEBIAN_FRONTEND=noninteractive "${apt[@]}" install -qq --yes --no-install-recommends chromium >/dev/null
}
