package sandbox

// Network confines commands that share the host's network.
type Network struct{}
