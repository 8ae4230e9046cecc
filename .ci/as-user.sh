#!/usr/bin/env bash
# Runs a test binary that root has built as another user, in a copy of the
# checkout: go test -exec "$PWD/.ci/as-user.sh USER" ./...
set -euo pipefail
user=$1 binary=$2
shift 2

copy=$(mktemp -d)
trap 'rm -rf "$copy"' EXIT
root=$(cd "$(dirname "$0")/.." && pwd -P)
package=$(realpath --relative-to="$root" .)
cp -r "$root" "$copy/src"
cp "$binary" "$copy/"
chown -R "$user" "$copy"
cd "$copy/src/$package"

# The log of opened files is for root's test cache, which this user cannot write.
args=()
for arg; do [[ $arg == -test.testlogfile=* ]] || args+=("$arg"); done
runuser -u "$user" -- env PATH="$(go env GOROOT)/bin:/usr/local/bin:/usr/bin:/bin" "$copy/$(basename "$binary")" "${args[@]}"
