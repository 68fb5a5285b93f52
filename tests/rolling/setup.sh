# Sourced. Checks what the tests need, and sets `bin` to $TENTER_BIN or else this checkout's debug build.

here="$(cd "$(dirname "$0")" && pwd)"
bin="${TENTER_BIN:-$here/../../target/debug/tenter}"
python="$here/../../clients/python/.venv/bin/python"

lacks() { echo "$1" >&2; exit 2; }
[[ -x "$bin" ]] || lacks "There is no server at $bin. Run \`cargo build\`, or set TENTER_BIN."
[[ -x "$python" ]] || lacks "Run clients/python/test first."
[[ -d "$here/../../clients/typescript/node_modules" ]] || lacks "Run clients/typescript/test first."
for tool in initdb pg_ctl psql traefik node go; do
  command -v "$tool" >/dev/null || lacks "$tool is not on PATH."
done

run_python() {
  # The caller's credentials and proxies are not for these servers, and PYTHONOPTIMIZE would drop the assertions.
  unset "${!TENTER_@}" PYTHONOPTIMIZE
  no_proxy=127.0.0.1 no_grpc_proxy=127.0.0.1 exec "$python" -B "$@"
}
