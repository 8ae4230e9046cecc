#!/usr/bin/env bash
# Installs Vite, for the test of hot reload in internal/server/ui, and prints the
# directory that holds it. It needs Node.js 20.19 or later.
#
#   export BERTH_TEST_VITE=$(.ci/vite.sh)
set -euo pipefail

vite=8.3.4

dir=${BERTH_VITE_DIR:-/tmp/berth-vite-$(id -u)}
stamp="$dir/installed-$vite"

if [ ! -e "$stamp" ]; then
	mkdir -p "$dir"
	npm install --prefix "$dir" --ignore-scripts --no-audit --no-fund --save-exact "vite@$vite" >&2
	touch "$stamp"
fi
echo "$dir"
