#!/usr/bin/env bash
# Installs the agents that TestRealAgents runs, from their makers' npm packages,
# and prints the directory of their programs.
#
#   export BERTH_TEST_AGENTS=$(.ci/agents.sh)
#
# BERTH_AGENTS_DIR is where they go; they take about 900 MB. docs/agents.md
# names the same versions.
set -euo pipefail

dir=${BERTH_AGENTS_DIR:-/tmp/berth-agents}
packages=(@openai/codex@0.177.3 @anthropic-ai/claude-code@2.1.358 @google/gemini-cli@0.72.0)

if [ "$(cat "$dir/installed" 2>/dev/null)" != "${packages[*]}" ]; then
	npm install --prefix "$dir" --no-audit --no-fund --ignore-scripts "${packages[@]}" >&2
	# This puts the binary for this machine in the place of a stub.
	(cd "$dir/node_modules/@anthropic-ai/claude-code" && node install.cjs) >&2
	echo "${packages[*]}" >"$dir/installed"
fi
echo "$dir/node_modules/.bin"
