#!/usr/bin/env bash
# Lints the page's JavaScript. BERTH_ESLINT_DIR is where ESLint is installed.
set -euo pipefail
cd "$(dirname "$0")/.."

dir=${BERTH_ESLINT_DIR:-/tmp/berth-eslint}
packages=(eslint@10.17.0 @eslint/js@10.0.1 globals@17.15.1)

if [ "$(cat "$dir/installed" 2>/dev/null)" != "${packages[*]}" ]; then
	npm install --prefix "$dir" --no-audit --no-fund --ignore-scripts --no-package-lock "${packages[@]}" >&2
	echo "${packages[*]}" >"$dir/installed"
fi
NODE_PATH=$dir/node_modules "$dir/node_modules/.bin/eslint" --config .ci/eslint.config.cjs --max-warnings 0 \
	"$@" internal/server/ui/page
