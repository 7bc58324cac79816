#!/bin/sh
# Runs the history and race tests on fresh seeds until the given minutes have passed, or one fails.
set -eu
minutes=$1
shift
end=$(($(date +%s) + 60 * minutes))
while [ "$(date +%s)" -lt "$end" ]; do
    LSHDB_TEST_SEED=$(($(od -An -N3 -tu4 /dev/urandom) + 1))
    export LSHDB_TEST_SEED
    echo "To repeat this round: LSHDB_TEST_SEED=$LSHDB_TEST_SEED make test ARGS='-m soak'"
    "$@" -q -m soak
done
