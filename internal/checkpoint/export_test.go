package checkpoint

import "time"

// WithWatches sets how many directories the guest may watch, whatever the
// tree's size.
func (c Config) WithWatches(n int) Config {
	c.watches = n
	return c
}

// WithoutHandOver lets a watcher serve for as long as it can.
func (c Config) WithoutHandOver() Config {
	c.handOver = time.Hour
	return c
}
