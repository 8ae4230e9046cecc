package wire

// AllowHostPort lets commands connect to a port of the host's localhost, at a
// level where that is their localhost too.
const AllowHostPort Method[uint16, None] = "net.allow"
