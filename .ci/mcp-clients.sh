#!/usr/bin/env bash
# Installs the MCP project's conformance suite and inspector, for the tests of
# internal/agent/mcp, and prints the directory that holds them.
#
#   export BERTH_TEST_MCP_CLIENTS=$(.ci/mcp-clients.sh)
#
# BERTH_MCP_CLIENTS_DIR is where they go. Both need a newer Node.js than
# Debian 12 has, so it comes from conda-forge.
set -euo pipefail

node=24
conformance=0.2.0-alpha.12
inspector=2.12.0

dir=${BERTH_MCP_CLIENTS_DIR:-/tmp/berth-mcp-clients-$(id -u)}
stamp="$dir/installed-$node-$conformance-$inspector"

if [ ! -e "$stamp" ]; then
	mkdir -p "$dir"
	micromamba create --yes --quiet --prefix "$dir/node" --override-channels --channel conda-forge "nodejs=$node" >&2
	PATH="$dir/node/bin:$PATH" npm install --prefix "$dir" --ignore-scripts --no-audit --no-fund --save-exact \
		"@modelcontextprotocol/conformance@$conformance" "@modelcontextprotocol/inspector@$inspector" >&2
	touch "$stamp"
fi
echo "$dir"
