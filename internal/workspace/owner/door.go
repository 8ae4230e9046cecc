package owner

import (
	"context"
	"fmt"
	"path/filepath"
	"sync"

	"github.com/berth/berth/internal/protocol/bridge"
	"github.com/berth/berth/internal/protocol/wire"
)

// doors counts the open ones, so that their program takes up room only while
// one needs it.
type doors struct {
	mu   sync.Mutex
	open int
}

type insideKey struct{}

// fromInside reports whether a call came through a door.
func fromInside(ctx context.Context) bool { return ctx.Value(insideKey{}) != nil }

// OpenDoor serves verbs inside the sandbox until the door is closed.
func (o *Owner) OpenDoor(ctx context.Context, handlers map[bridge.Verb]bridge.Handler) (*bridge.Door, error) {
	o.doors.mu.Lock()
	defer o.doors.mu.Unlock()
	if o.doors.open == 0 {
		if _, err := wire.CopyProgram.Call(ctx, o.guest, wire.Place{Root: o.spec.Temp, Path: bridge.Program}); err != nil {
			return nil, fmt.Errorf("putting berth's program into the sandbox: %w", err)
		}
	}
	listener, err := o.guest.Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	o.doors.open++
	closed := sync.OnceFunc(func() {
		o.doors.mu.Lock()
		defer o.doors.mu.Unlock()
		if o.doors.open--; o.doors.open == 0 {
			_ = o.guest.Files(o.spec.Temp).Remove(context.WithoutCancel(ctx), bridge.Program) // the next door replaces it
		}
	})
	return bridge.Open(context.WithValue(ctx, insideKey{}, true), listener, filepath.Join(o.spec.Temp, bridge.Program), handlers, closed), nil
}
