#!/usr/bin/env bash
# Runs the Java suite on other releases of Redisson than the one in tests/java-peer/pom.xml:
# those given as arguments, or else the newest 4.x, the last 3.x and the oldest that is supported.
set -uo pipefail
cd "$(dirname "$0")/../.." || exit

(($#)) || set -- 4.8.0 3.52.0 3.23.5
failed=()
for release; do
    printf '\n== Redisson %s\n' "$release"
    TESTKIT_REDISSON=$release cargo test --test java || failed+=("$release")
done
if ((${#failed[@]})); then
    echo "Failed on Redisson ${failed[*]}" >&2
    exit 1
fi
echo "Passed on Redisson $*"
