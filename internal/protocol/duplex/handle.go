package duplex

import (
	"context"

	"github.com/berth/berth/fault"
)

// Handle stands for a value that one end holds for the other. It is never zero.
type Handle uint64

type held struct {
	value   any
	release func(context.Context) error
}

const release Method[Handle, None] = "release"

// Hold keeps a value until the other end releases it or the socket ends, and
// then calls release, which may be nil. It also does so if it fails.
func Hold[T any](p *Peer, value T, release func(context.Context) error) (Handle, error) {
	if release == nil {
		release = func(context.Context) error { return nil }
	}
	p.mu.Lock()
	ended, full := p.held == nil, len(p.held) >= maxHeld
	p.last++
	h := Handle(p.last)
	if !ended && !full {
		p.held[h] = held{value, release}
	}
	p.mu.Unlock()
	if !ended && !full {
		return h, nil
	}
	_ = release(p.life) // the refusal is the news
	if ended {
		return 0, fault.New(fault.Canceled, "the session has ended")
	}
	return 0, fault.New(fault.Limit, "the session has %d files, processes and agents open", maxHeld).
		WithHint("close those that are no longer used")
}

// Held returns what [Hold] was given.
func Held[T any](p *Peer, h Handle) (T, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	value, ok := p.held[h].value.(T)
	if !ok {
		return value, fault.New(fault.NotFound, "that has been closed, or its call is over")
	}
	return value, nil
}

// Drop releases a value that this end holds. One that it no longer holds is no error.
func (p *Peer) Drop(ctx context.Context, h Handle) error {
	p.mu.Lock()
	value, found := p.held[h]
	delete(p.held, h)
	p.mu.Unlock()
	if !found {
		return nil
	}
	return value.release(ctx)
}

func (p *Peer) release(ctx context.Context, h Handle) (None, error) { return None{}, p.Drop(ctx, h) }

// Release has the other end drop a value, which it has done if the socket has ended.
func (p *Peer) Release(h Handle) error {
	ctx, cancel := context.WithTimeout(context.Background(), cancelWait)
	defer cancel()
	_, err := release.Call(ctx, p, h)
	if p.life.Err() != nil {
		return nil
	}
	return err
}
