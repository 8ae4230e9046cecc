package berth

import (
	"context"
	"io"

	"github.com/berth/berth/internal/agent/mcp"
	"github.com/berth/berth/internal/protocol/bridge"
	"github.com/berth/berth/internal/workspace/live"
)

// openBridge offers the session's tools inside the sandbox. Its client
// is not the operator, and so is never asked to approve a call.
func (s *Session) openBridge(ctx context.Context, ws *live.Workspace) (*bridge.Bridge, error) {
	return ws.OpenBridge(ctx, map[bridge.Verb]bridge.Handler{bridge.MCP: s.serveMCP})
}

func (s *Session) serveMCP(ctx context.Context, in io.Reader, out io.Writer) {
	// A client that breaks the protocol has only itself to tell.
	_ = mcp.Serve(ctx, mcp.Backend{Tools: s.Tools(), Session: s}, io.NopCloser(in), unclosed{out})
}

type unclosed struct{ io.Writer }

func (unclosed) Close() error { return nil }
