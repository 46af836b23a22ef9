#!/bin/sh
# Runs what this archive holds, on CUDA unless BURN_DEVICE says otherwise.
set -eu

root=$(cd "$(dirname "$0")" && pwd)
# The benchmarks look for benches/ and commit here.
export KINDLING_ARCHIVE="$root"
export BURN_DEVICE="${BURN_DEVICE:-cuda}"
export LD_LIBRARY_PATH="$root/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"

usage() {
    echo "usage: $0 COMMAND [ARGS...], where COMMAND is one of:"
    if [ -d "$root/tests" ]; then echo test; fi
    if [ -d "$root/bin" ]; then "$root/bin/multicall" --list; fi
    exit 2
} >&2

[ $# -gt 0 ] || usage
command=$1
shift

if [ "$command" = test ] && [ -d "$root/tests" ]; then
    cd "$root"
    status=0
    for binary in tests/*; do
        echo "== $binary"
        "$binary" "$@" || status=1
    done
    exit $status
fi

[ -L "$root/bin/$command" ] || usage
# The op benchmark's paths start at the archive.
if [ "$command" = bench ]; then cd "$root"; fi
exec "$root/bin/$command" "$@"
