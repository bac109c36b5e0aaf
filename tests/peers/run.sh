#!/usr/bin/env bash
# One bounded measurement of one peer, on loopback. Prints one JSON line. See docs/comparison.md.
#
#   run.sh pubtx|pubtx-postgres|restate|dbos|graphile|temporal|loop [MODE]
#
# The job: POST 1 KiB of JSON to a provider, GET it back by id, compare.
#   speed               nginx as provider; jobs/s with 64 and 256 in flight, latency with 1, RSS, CPU
#   safety              the provider loses the answer to 20% of POSTs; counts duplicates
# The publication: upload two files of 256 KiB, then POST with their ids; read all three back.
#   publication         jobs/s with 16 in flight, RSS, CPU
#   publication-safety  as safety
# graphile, temporal, and loop, a plain retry loop with no durability, have only the first two modes.
#
# Settings:
#   PUBTX_BIN       pubtx only, the release binary
#   PREFIX          installs and scratch data (must be on a real disk: fsync counts)
#   DURATION        seconds per throughput phase, 1 to 60 (default 15)
#   TUNED           on (default), or off to leave Restate, DBOS and Graphile Worker at their defaults
#   PARTITIONS      Restate's when tuned, 1 to 999 (default: one for every two cores)
#   POOL_SIZE       DBOS's and Graphile Worker's when tuned, 1 to 89 (default 20)
#   POST_RETRIES    on (default), or off for a single attempt of each POST step
#   LOOKUP          safety modes only: on gives a peer a hand-written lookup before each POST (default off)
#   LATE_MS         safety modes only, 0 to 999: a POST whose answer is lost is stored this much later
#   SQLITE_PRAGMAS  temporal only, e.g. "journal_mode=WAL synchronous=FULL"
#   PG_BIN          PostgreSQL's server programs (default: pg_config --bindir)
#
# Needs Linux, micromamba and curl; for speed, nginx or apt-get; for dbos, graphile and pubtx-postgres, PostgreSQL.
set -euo pipefail

die() { echo "run.sh: $*" >&2; exit 2; }

peer=${1:-} mode=${2:-speed}
peers='pubtx|pubtx-postgres|restate|dbos|graphile|temporal|loop' modes='speed|safety|publication|publication-safety'
[[ $# -le 2 && $peer =~ ^($peers)$ && $mode =~ ^($modes)$ ]] || die "usage: run.sh $peers [$modes]"
[[ $mode != publication* || ! $peer =~ ^(graphile|temporal|loop)$ ]] || die "$peer has no mode $mode"
export DURATION=${DURATION:-15} TUNED=${TUNED:-on} POST_RETRIES=${POST_RETRIES:-on}
export LOOKUP=${LOOKUP:-off} LATE_MS=${LATE_MS:-0} PARTITIONS=${PARTITIONS:-$((($(nproc) + 1) / 2))} POOL_SIZE=${POOL_SIZE:-20}
[[ $DURATION =~ ^([1-9]|[1-5][0-9]|60)$ ]] || die "DURATION must be 1 to 60"
[[ $TUNED =~ ^(on|off)$ ]] || die "TUNED must be on or off"
[[ $PARTITIONS =~ ^[1-9][0-9]{0,2}$ ]] || die "PARTITIONS must be 1 to 999"
[[ $POOL_SIZE =~ ^([1-9]|[1-8][0-9])$ ]] || die "POOL_SIZE must be 1 to 89"
[[ $POST_RETRIES =~ ^(on|off)$ ]] || die "POST_RETRIES must be on or off"
[[ $LOOKUP == off || $LOOKUP/$mode == on/*safety ]] || die "LOOKUP must be off, or on for a safety mode"
[[ $LATE_MS =~ ^[0-9]{1,3}$ ]] || die "LATE_MS must be 0 to 999"
export MODE=$mode

[[ $peer != pubtx* ]] || PUBTX_BIN=$(realpath -e "${PUBTX_BIN:?set PUBTX_BIN}")

kit=$(cd "$(dirname "$0")" && pwd)
PREFIX=$(realpath -m "${PREFIX:-${TMPDIR:-/tmp}/peers}")
home=$PREFIX/$peer
mkdir -p "$home"
[[ $(stat -f -c %T "$home") != tmpfs ]] || die "$PREFIX is in memory, where fsync is free: set PREFIX"

# No inherited peer settings; no telemetry, version checks or cloud connections.
unset "${!RESTATE_@}" "${!DBOS_@}" "${!TEMPORAL_@}" "${!OTEL_@}"
export DO_NOT_TRACK=1 SCARF_ANALYTICS=false TEMPORAL_VERSION_CHECK_DISABLED=1
export NODE_ENV=production

# The sources run from a scratch folder below $home, where they find node_modules.
work=$(mktemp -d "$home/run.XXXXXX")
chmod 755 "$work"
cp "$kit"/*.mjs "$work"
cd "$work"

started=()  # everything to stop, oldest first
measured=() # NAME=PID of each, for the load generator to watch

cleanup() {
  local status=$? i pid
  trap '' INT TERM
  for ((i = ${#started[@]} - 1; i >= 0; i--)); do
    pid=${started[i]}
    kill "$pid" 2>/dev/null || continue
    for _ in {1..50}; do kill -0 "$pid" 2>/dev/null || continue 2; sleep 0.1; done
    kill -KILL "$pid" 2>/dev/null || true
  done
  wait 2>/dev/null
  ((status == 0)) || tail -n 15 "$work"/*.log >&2 || true
  rm -rf "$work"
  exit "$status"
}
trap cleanup EXIT
trap 'exit 130' INT
trap 'exit 143' TERM

start() { # server|worker|postgres|provider COMMAND...
  "${@:2}" </dev/null >"$1.log" 2>&1 &
  started+=("$!")
  measured+=("$1=$!")
}

await() { # COMMAND...: until it succeeds, while the newest process lives
  local deadline=$((SECONDS + 60))
  until "$@" >/dev/null 2>&1; do
    kill -0 "${started[-1]}" 2>/dev/null || die "exited while waiting for: $*"
    ((SECONDS < deadline)) || die "timed out waiting for: $*"
    sleep 0.2
  done
}

# shellcheck source-path=SCRIPTDIR source=start.sh
source "$kit/start.sh"

conda_install nodejs "$nodejs"

read -r PROVIDER_PORT PEER_PORT WORKER_PORT STORE_PORT admin_port internal_port < <(node -e '
  const listen = () => new Promise((ok) => {
    const server = require("net").createServer().listen(0, "127.0.0.1", () => ok(server.unref().address().port));
  });
  Promise.all(Array.from({ length: 6 }, listen)).then((ports) => console.log(ports.join(" ")));')
export PROVIDER_PORT PEER_PORT WORKER_PORT STORE_PORT

if [[ $mode == speed ]]; then start_nginx; else start_counting_provider; fi
"start_$peer"

# In the background, so that a signal reaches the traps at once.
node load.mjs "$peer" "$mode" "$setup" "${measured[@]}" &
started+=("$!")
wait "$!"
