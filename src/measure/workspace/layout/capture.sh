#!/bin/sh
# Stands in for a step of a compiler, under that step's name, while a revision is built. It gives each function a
# section of its own, and writes down each link so that it can be repeated with the functions in another order.
tools=${0%/*} step=${0##*/}
notes=${tools%/*}

# The real step must not find this script again.
rest=$COMPILER_PATH:
unset COMPILER_PATH
while [ -n "$rest" ]; do
  folder=${rest%%:*} rest=${rest#*:}
  case $folder in "$tools" | "$tools"/* | '') ;; *) export COMPILER_PATH="${COMPILER_PATH:+$COMPILER_PATH:}$folder" ;; esac
done

case $step in
cc1* | collect2) real=$("$COLLECT_GCC" -print-prog-name="$step") ;;
go-tool) real=$1 && shift ;;
*) real=$(PATH=${COMPILER_PATH:+$COMPILER_PATH:}$PATH command -v "$step") ;;
esac
[ -n "$real" ] || { : >"$notes/failed" && echo "$0: not found" >&2 && exit 127; }

case $step:$real in
cc1*)
  case " $* " in *' -fprofile-use'* | *' -fauto-profile'*) : >"$notes/profile-guided" ;; esac
  exec "$real" "$@" -ffunction-sections
  ;;
go-tool:*/link) ;;
go-tool:*) exec "$real" "$@" ;;
esac

"$real" "$@" || { status=$? && : >"$notes/failed" && exit $status; }

link=$(mktemp -d "$notes/link.XXXXXXXX") || exit 0
printf '%s\0' "$real" "$@" >"$link/words"
# Only these, as the rest of the environment may hold secrets.
printf '%s\0' "PATH=$PATH" "COMPILER_PATH=$COMPILER_PATH" "LIBRARY_PATH=$LIBRARY_PATH" "LD_LIBRARY_PATH=$LD_LIBRARY_PATH" \
  "LD_RUN_PATH=$LD_RUN_PATH" "COLLECT_GCC=$COLLECT_GCC" "COLLECT_GCC_OPTIONS=$COLLECT_GCC_OPTIONS" \
  "COLLECT_LTO_WRAPPER=$COLLECT_LTO_WRAPPER" "GOROOT=$GOROOT" "GOEXPERIMENT=$GOEXPERIMENT" "GOAMD64=$GOAMD64" >"$link/variables"

# Compilers delete their objects after linking, so the inputs that this build made are kept. Some are named in files.
set -f
previous=
for word; do
  # shellcheck disable=SC2046 # Those files are lists of words.
  case $previous:$word in
  *:@*) set -- "$@" $(cat "${word#@}") ;;
  -importcfg:*) set -- "$@" $(cat "$word") ;;
  esac
  previous=$word
done
words=$# output=a.out
for word; do
  file=${word#@} && file=${file##*=} && file=${file#\"} && file=${file%\"}
  case $previous:$file in
  -o:*) output=$file ;;
  *.so | *.so.*) ;;
  *)
    case $file in /*) ;; *) file=$PWD/$file ;; esac
    # shellcheck disable=SC3013 # Every shell has -nt.
    [ -f "$file" ] && [ "$file" -nt "$notes/start" ] && set -- "$@" "$file"
    ;;
  esac
  previous=$word
done
shift "$words"
mkdir "$link/inputs"
{ cp -lL --parents "$@" "$link/inputs" || cp -Ln --parents "$@" "$link/inputs"; } 2>/dev/null
[ -f "$output" ] && printf '%s\0' "$PWD" "$output" "$(wc -c <"$output")" >"$link/output"
exit 0
