// Package sleep waits for a time, unless a context ends first.
package sleep

import (
	"context"
	"time"
)

// For returns the context's error if that ends before the time is over.
func For(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}
