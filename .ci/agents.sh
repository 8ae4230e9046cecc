#!/usr/bin/env bash
# Installs the agents that TestRealAgents runs, from their makers' npm packages
# and the ACP SDK's module, and prints the directories of their programs.
#
#   export BERTH_TEST_AGENTS=$(.ci/agents.sh)
#
# BERTH_AGENTS_DIR is where they go; they take about 1 GB. docs/agents.md names
# the same versions.
set -euo pipefail

dir=${BERTH_AGENTS_DIR:-/tmp/berth-agents}
packages=(@openai/codex@0.177.3 @anthropic-ai/claude-code@2.1.358 @google/gemini-cli@0.72.0 opencode-ai@1.19.5)
adapters=(@agentclientprotocol/claude-agent-acp@0.101.0 @agentclientprotocol/codex-acp@2.13.0)

if [ "$(cat "$dir/installed" 2>/dev/null)" != "${packages[*]} ${adapters[*]}" ]; then
	npm install --prefix "$dir" --no-audit --no-fund --ignore-scripts "${packages[@]}" >&2
	# These put the binary for this machine in the place of a stub.
	(cd "$dir/node_modules/opencode-ai" && node postinstall.mjs) >&2
	(cd "$dir/node_modules/@anthropic-ai/claude-code" && node install.cjs) >&2
	# The adapters drive the agents above, and need no copies of their own.
	npm install --prefix "$dir/acp" --no-audit --no-fund --ignore-scripts --omit=optional "${adapters[@]}" >&2
	echo "${packages[*]} ${adapters[*]}" >"$dir/installed"
fi
go -C "$(dirname "$0")/.." build -o "$dir/acp/node_modules/.bin/acp-example-agent" github.com/coder/acp-go-sdk/example/agent
echo "$dir/node_modules/.bin:$dir/acp/node_modules/.bin"
