package checkpoint

// WithWatches sets how many directories the guest may watch, whatever the
// tree's size.
func (c Config) WithWatches(n int) Config {
	c.watches = n
	return c
}
