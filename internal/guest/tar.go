package guest

import (
	"context"
	"errors"
	"io"
	"net"
	"os"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/confined"
	"github.com/berth/berth/internal/base/tarball"
	"github.com/berth/berth/internal/protocol/wire"
)

func registerTar(s *wire.Server, o Options) {
	wire.FileTar.HandleStream(s, func(_ context.Context, r wire.TarRequest) (wire.None, func(net.Conn), error) {
		dir, err := beneath(o, r.Location, confined.Sub)
		return wire.None{}, func(stream net.Conn) {
			defer dir.Close()
			wire.Produce(stream, func(w io.Writer) error { return tarFault(tarball.Pack(w, dir, r.Names, nil)) })
		}, err
	})
	wire.FileUntar.HandleStream(s, func(_ context.Context, at wire.Location) (wire.None, func(net.Conn), error) {
		dir, err := beneath(o, at, func(root *os.Root, name string) (*os.Root, error) {
			if err := root.MkdirAll(name, 0o777); err != nil {
				return nil, err
			}
			return confined.Sub(root, name)
		})
		return wire.None{}, func(stream net.Conn) {
			defer dir.Close()
			wire.Consume(stream, func(r io.Reader) (wire.None, error) {
				return wire.None{}, tarFault(tarball.Unpack(dir, r, tarball.Options{}))
			})
		}, err
	})
}

// tarFault gives the error of packing or unpacking its code.
func tarFault(err error) error {
	if entry, ok := errors.AsType[*tarball.EntryError](err); ok {
		return fileFault(entry.Name, entry.Err)
	}
	if errors.Is(err, tarball.ErrUnreadable) {
		return fault.New(fault.Invalid, "%w", err)
	}
	return err
}
