#!/usr/bin/env bash
# Installs other people's agents and MCP clients, and runs the tests that need
# them: those named TestReal*. None may skip. It wants root, for a network
# namespace with only loopback, and Go, Node 20 or later, and micromamba.
set -euo pipefail
cd "$(dirname "$0")/.."

BERTH_TEST_MCP_CLIENTS=$(.ci/mcp-clients.sh)
BERTH_TEST_AGENTS=$(.ci/agents.sh)
BERTH_TEST_VITE=$(.ci/vite.sh)
BERTH_TEST_E2B=$(.ci/e2b.sh)
export BERTH_TEST_E2B BERTH_TEST_MCP_CLIENTS BERTH_TEST_AGENTS BERTH_TEST_REQUIRE=1
go test -p 1 -count=1 -run '^TestReal' ./internal/agent/mcp ./internal/agent/tools ./cmd/berth
BERTH_TEST_VITE=$BERTH_TEST_VITE BERTH_TEST_LONG=1 go test -count=1 -run '^TestReal' ./internal/server/ui
