// Package builtin has the programs that SSH needs inside a sandbox, and that an image may
// lack. Each runs as a command, and so can do only what any command can.
package builtin

import (
	"io"
	"os"

	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/protocol/tunnel"
)

// Program works on a stream, which is its standard input and output.
type Program func(args []string, stream io.ReadWriteCloser) error

// Find returns nil for a name that is no program's.
func Find(name string) Program {
	switch name {
	case api.BuiltinSFTP:
		return serveSFTP
	case api.BuiltinSCP:
		return serveSCP
	case api.BuiltinTunnel:
		return func(_ []string, stream io.ReadWriteCloser) error {
			return tunnel.Serve(stream, dialer{proxy: os.Getenv("ALL_PROXY")}.dial)
		}
	}
	return nil
}

// Run runs the program on this process's streams.
func (p Program) Run(args []string) error {
	return p(args, struct {
		io.Reader
		io.WriteCloser
	}{os.Stdin, os.Stdout})
}
