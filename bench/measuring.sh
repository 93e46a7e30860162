# shellcheck shell=bash
# What `ingest` and `history` share. It moves into the benchmark's folder, which is the first argument.
#
# ROUNDS (5) is the number of turns. PIPA names a built program to measure instead of this checkout's.
project=$(realpath "$(dirname "${BASH_SOURCE[0]}")/..")
dir=$(realpath -m "${1:-$project/target/bench}")
unset DEBUGINFOD_URLS
"$project/scripts/apt-install" linux-perf time gcc
if [[ -z ${PIPA:-} ]]; then
  cargo build --release --locked --manifest-path "$project/Cargo.toml"
  PIPA=$project/target/release/pipa-db
fi
mkdir -p "$dir" && cd "$dir" || exit
rm -rf results && mkdir results

rounds() { seq "${ROUNDS:-5}"; }

# Appends the command's seconds and peak memory in KiB to results/NAME. PREPARE runs before it.
# An untimed run comes first, as a machine may drop idle files from memory, and the first to read them would pay for all.
#
#   measure NAME PREPARE COMMAND...
measure() {
  local name=$1 prepare=$2 start
  shift 2
  if [[ ! -f results/$name ]]; then
    $prepare
    "$@" >/dev/null 2>&1 || true
  fi
  $prepare
  # An earlier command's writes must not be charged to this one's commit.
  sync
  start=$EPOCHREALTIME
  /usr/bin/time -f %M -o results/memory "$@" >/dev/null 2>results/errors || { cat results/errors >&2 && exit 1; }
  awk -v start="$start" -v end="$EPOCHREALTIME" '{ print end - start, $1 }' results/memory >>"results/$name"
}
median() { sort -g -k "$2" "results/$1" | awk -v column="$2" '{ values[NR] = $column } END { print values[int((NR + 1) / 2)] }'; }
seconds() { median "$1" 1; }
bytes() { stat -c %s "$1"; }

# figure WHAT EXPRESSION LIMIT
figure() { awk -v what="$1" "BEGIN { printf \"%-62s %8.3f   at most %s\n\", what, $2, \"$3\" }"; }

all_medians() {
  local result name
  printf '%-24s %9s %9s\n' median seconds MiB
  for result in results/*-*; do
    name=${result#results/}
    printf '%-24s %9.3f %9d\n' "$name" "$(seconds "$name")" $(($(median "$name" 2) / 1024))
  done
  echo
}
