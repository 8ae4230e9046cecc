package live

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"path/filepath"
	"strings"
	"sync"

	"github.com/berth/berth/internal/protocol/bridge"
	"github.com/berth/berth/internal/protocol/wire"
)

// bridges counts the users of berth's program inside, so that it takes up room only
// while one needs it.
type bridges struct {
	mu   sync.Mutex
	open int
}

// OpenBridge serves verbs inside the sandbox until the bridge is closed.
func (ws *Workspace) OpenBridge(ctx context.Context, handlers map[bridge.Verb]bridge.Handler) (*bridge.Bridge, error) {
	return ws.OpenBridgeAs(ctx, "", handlers)
}

// OpenBridgeAs is [Workspace.OpenBridge] under a [bridge.Bridge.Name] that a running process
// knows, unless that is empty.
func (ws *Workspace) OpenBridgeAs(
	ctx context.Context, name string, handlers map[bridge.Verb]bridge.Handler,
) (*bridge.Bridge, error) {
	address, token, _ := strings.Cut(cmp.Or(name, "127.0.0.1:0/"+rand.Text()), "/")
	program, release, err := ws.Program(ctx)
	if err != nil {
		return nil, err
	}
	listener, err := ws.Guest.Listen(ctx, "tcp", address)
	if err != nil {
		release()
		return nil, err
	}
	return bridge.Open(ctx, listener, program, token, handlers, release), nil
}

// Program returns the path at which commands can run berth's own program, until release.
func (ws *Workspace) Program(ctx context.Context) (path string, release func(), err error) {
	ws.bridges.mu.Lock()
	defer ws.bridges.mu.Unlock()
	if ws.bridges.open == 0 {
		_, err := wire.CopyProgram.Call(ctx, ws.Guest, wire.Location{Root: ws.spec.Temp, Path: bridge.Program})
		if err != nil {
			return "", nil, fmt.Errorf("putting berth's program into the sandbox: %w", err)
		}
	}
	ws.bridges.open++
	return filepath.Join(ws.spec.Temp, bridge.Program), sync.OnceFunc(func() {
		ws.bridges.mu.Lock()
		defer ws.bridges.mu.Unlock()
		ws.bridges.open--
		if ws.bridges.open == 0 {
			// The next user replaces it.
			_ = ws.Guest.Files(ws.spec.Temp).Remove(context.WithoutCancel(ctx), bridge.Program)
		}
	}), nil
}
