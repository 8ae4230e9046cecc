package guest

import (
	"errors"
	"io"
	"os"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/confined"
	"github.com/berth/berth/internal/base/tarball"
	"github.com/berth/berth/internal/protocol/wire"
)

func registerTar(s *wire.Server, o Options) {
	wire.FileTar.HandleDownload(s, func(r wire.TarRequest) (wire.None, wire.Content, error) {
		dir, err := beneath(o, r.Location, confined.Sub)
		return wire.None{}, func(w io.Writer) error {
			defer dir.Close()
			return tarFault(tarball.Pack(w, dir, r.Names, nil))
		}, err
	})
	wire.HandleUpload(s, wire.FileUntar, func(at wire.Location, archive io.Reader) (wire.None, error) {
		dir, err := beneath(o, at, func(root *os.Root, name string) (*os.Root, error) {
			if err := root.MkdirAll(name, 0o777); err != nil {
				return nil, err
			}
			return confined.Sub(root, name)
		})
		if err != nil {
			return wire.None{}, err
		}
		defer dir.Close()
		return wire.None{}, tarFault(tarball.Unpack(dir, archive, tarball.Options{}))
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
