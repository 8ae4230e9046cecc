package live

import (
	"context"
	"fmt"
	"path/filepath"
	"sync"

	"github.com/berth/berth/internal/protocol/bridge"
	"github.com/berth/berth/internal/protocol/wire"
)

// bridges counts the open ones, so that their program takes up room only while
// one needs it.
type bridges struct {
	mu   sync.Mutex
	open int
}

// OpenBridge serves verbs inside the sandbox until the bridge is closed.
func (ws *Workspace) OpenBridge(ctx context.Context, handlers map[bridge.Verb]bridge.Handler) (*bridge.Bridge, error) {
	ws.bridges.mu.Lock()
	defer ws.bridges.mu.Unlock()
	if ws.bridges.open == 0 {
		_, err := wire.CopyProgram.Call(ctx, ws.Guest, wire.Location{Root: ws.spec.Temp, Path: bridge.Program})
		if err != nil {
			return nil, fmt.Errorf("putting berth's program into the sandbox: %w", err)
		}
	}
	listener, err := ws.Guest.Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	ws.bridges.open++
	closed := sync.OnceFunc(func() {
		ws.bridges.mu.Lock()
		defer ws.bridges.mu.Unlock()
		ws.bridges.open--
		if ws.bridges.open == 0 {
			// The next bridge replaces it.
			_ = ws.Guest.Files(ws.spec.Temp).Remove(context.WithoutCancel(ctx), bridge.Program)
		}
	})
	return bridge.Open(ctx, listener, filepath.Join(ws.spec.Temp, bridge.Program), handlers, closed), nil
}
