#!/usr/bin/env bash
# Installs E2B's SDK and TypeScript, for the tests of cmd/berth that have E2B in
# their names, and prints the directory that holds them.
#
#   export BERTH_TEST_E2B=$(.ci/e2b.sh)
#
# BERTH_E2B_DIR is where they go. The SDK needs a newer Node.js than Debian 12
# has, so that comes from conda-forge.
set -euo pipefail

node=24
e2b=2.62.1
typescript=7.1.2
types=24

dir=${BERTH_E2B_DIR:-/tmp/berth-e2b-$(id -u)}
stamp="$dir/installed-$node-$e2b-$typescript-$types"

if [ ! -e "$stamp" ]; then
	mkdir -p "$dir"
	micromamba create --yes --quiet --prefix "$dir/node" --override-channels --channel conda-forge "nodejs=$node" >&2
	PATH="$dir/node/bin:$PATH" npm install --prefix "$dir" --ignore-scripts --no-audit --no-fund --save-exact \
		"e2b@$e2b" "typescript@$typescript" "@types/node@$types" >&2
	touch "$stamp"
fi
echo "$dir"
