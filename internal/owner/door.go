package owner

import (
	"context"
	"fmt"
	"path/filepath"
	"sync"

	"github.com/berth/berth/internal/door"
	"github.com/berth/berth/internal/wire"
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
func (o *Owner) OpenDoor(ctx context.Context, handlers map[door.Verb]door.Handler) (*door.Door, error) {
	o.doors.mu.Lock()
	defer o.doors.mu.Unlock()
	if o.doors.open == 0 {
		if _, err := wire.CopyProgram.Call(ctx, o.guest, wire.Place{Root: o.spec.Temp, Path: door.Program}); err != nil {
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
			_ = o.guest.Files(o.spec.Temp).Remove(context.WithoutCancel(ctx), door.Program) // the next door replaces it
		}
	})
	return door.Open(context.WithValue(ctx, insideKey{}, true), listener, filepath.Join(o.spec.Temp, door.Program), handlers, closed), nil
}
