package guest

import (
	"context"
	"net"

	"github.com/berth/berth/internal/protocol/wire"
)

// Reader returns a stand-in for the guest of a tree on this machine. It runs
// within this process until it is closed, and has only the methods that read
// files. Those follow no link out of the tree and start no program, so they
// need no sandbox. Inside is the root's path as a sandbox has it.
func Reader(root, inside string) (*wire.Client, error) {
	options := Options{Root: root, inside: inside}
	s := &wire.Server{}
	registerFiles(s, options)
	registerTools(s, options)
	s.Only(string(wire.FileList), string(wire.FileLstat), string(wire.FileRead),
		string(wire.ToolResolve), string(wire.ToolView), string(wire.ToolOpen), string(wire.ToolFind),
		string(wire.ToolLines))
	near, far := net.Pipe()
	client, err := wire.NewClient(near)
	if err == nil {
		go func() { _ = s.Serve(context.Background(), far) }() // a failure reaches the client's calls
	}
	return client, err
}
