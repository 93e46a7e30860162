# shellcheck shell=bash
# What the benchmarks of ingest share. It moves into the benchmark's folder, which is the first argument.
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

# Appends the command's seconds, peak memory in KiB and mean number of busy cores to results/NAME. PREPARE runs before it.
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
  /usr/bin/time -f '%M %U %S' -o results/memory "$@" >/dev/null 2>results/errors || { cat results/errors >&2 && exit 1; }
  awk -v start="$start" -v end="$EPOCHREALTIME" '{ print end - start, $1, ($2 + $3) / (end - start) }' results/memory >>"results/$name"
}
median() { sort -g -k "$2" "results/$1" | awk -v column="$2" '{ values[NR] = $column } END { print values[int((NR + 1) / 2)] }'; }
seconds() { median "$1" 1; }
bytes() { stat -c %s "$1"; }

# Prints a figure beside its target, which is an upper bound unless `least` follows it. A target of - is none.
#
#   figure WHAT EXPRESSION TARGET [least]
figure() {
  awk -v what="$1" -v target="$3" -v bound="${4:-most}" "BEGIN { value = $2 }"'
    BEGIN {
      verdict = target == "-" ? "" : (bound == "most" ? value <= target : value >= target) ? "met" : "NOT MET"
      printf "%-62s %8.3f   at %-5s %-5s %s\n", what, value, bound, target, verdict
    }'
}

all_medians() {
  local result name
  printf '%-24s %9s %9s\n' median seconds MiB
  for result in results/*-*; do
    name=${result#results/}
    printf '%-24s %9.3f %9d\n' "$name" "$(seconds "$name")" $(($(median "$name" 2) / 1024))
  done
  echo
}
