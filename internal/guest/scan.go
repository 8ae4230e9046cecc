package guest

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"sync"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/protocol/wire"
	"github.com/berth/berth/internal/tree/scan"
)

// tree is the guest's side of checkpoints. One call runs at a time, also when
// the host has given up on the one before.
type tree struct {
	root    string
	mu      sync.Mutex
	scanner *scan.Scanner
	staged  *scan.Rewrite
	// long is the last scan's changes, until they are fetched.
	long []byte
}

func registerScans(s *wire.Server, options Options) {
	t := &tree{root: options.Root}
	t.scanner = scan.New(scan.Options{Root: t.root}, nil, nil)
	handleUpload(s, t, wire.LoadTree, t.load)
	handleUpload(s, t, wire.StageTree, t.stage)
	handleUpload(s, t, wire.RedateTree, t.redate)
	wire.ScanTree.Handle(s, t.scan)
	wire.MeasureTree.Handle(s, measure)
	wire.FinishTree.Handle(s, t.finish)
	handleDownload(s, t, wire.ListChanges, func(_ wire.None, w io.Writer) error {
		defer func() { t.long = nil }()
		return scan.SendList(w, t.long)
	})
	handleDownload(s, t, wire.ReadTree, func(paths []string, w io.Writer) error {
		return scan.SendFiles(w, t.root, paths)
	})
	handleDownload(s, t, wire.ListTree, func(path string, w io.Writer) error {
		records, err := scan.List(t.root, path)
		if err != nil {
			return fault.New(fault.Unsaved, "%q cannot be listed: %w", path, err)
		}
		return scan.SendList(w, scan.Encode(records))
	})
}

func measure(_ context.Context, r wire.MeasureRequest) (scan.Extent, error) {
	extent, err := scan.Measure(r.Root, r.Paths)
	if err != nil {
		return extent, fault.New(fault.Unsaved, "%s cannot be listed: %w", r.Root, err)
	}
	return extent, nil
}

// handleUpload runs read with the tree locked, and drops any rewrite that was staged before.
func handleUpload[R any](s *wire.Server, t *tree, m wire.Method[R, wire.None], read func(R, io.Reader) error) {
	wire.HandleUpload(s, m, func(request R, r io.Reader) (wire.None, error) {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.unstage()
		return wire.None{}, read(request, bufio.NewReader(r))
	})
}

// handleDownload runs write with the tree locked.
func handleDownload[R any](s *wire.Server, t *tree, m wire.Method[R, wire.None], write func(R, io.Writer) error) {
	m.HandleDownload(s, func(request R) (wire.None, wire.Content, error) {
		return wire.None{}, func(w io.Writer) error {
			t.mu.Lock()
			defer t.mu.Unlock()
			return write(request, w)
		}, nil
	})
}

func (t *tree) load(options scan.Options, r io.Reader) error {
	base, err := scan.ReceiveFromHost(r)
	if err != nil {
		return err
	}
	since, err := scan.ReceiveFromHost(r)
	if err != nil {
		return err
	}
	t.scanner.Close()
	options.Root = t.root
	t.scanner = scan.New(options, base, since)
	return scan.Sweep(t.root)
}

func (t *tree) scan(ctx context.Context, request scan.Request) (wire.Changes, error) {
	const maxShort = 1 << 20
	t.mu.Lock()
	defer t.mu.Unlock()
	// A call that was given up must not take changes from the scanner of the next.
	if err := ctx.Err(); err != nil {
		return wire.Changes{}, err
	}
	changes, err := t.scanner.Scan(ctx, request)
	list := scan.EncodeScan(t.scanner.TakeTimes(), changes)
	if len(list) > maxShort {
		t.long = list
		return wire.Changes{Long: true}, err
	}
	return wire.Changes{List: string(list)}, err
}

func (t *tree) stage(check bool, r io.Reader) error {
	list, err := scan.ReceiveList(r)
	if err != nil {
		return err
	}
	edits, err := scan.DecodeEdits(list)
	if err != nil {
		return err
	}
	t.staged, err = t.scanner.Rewrite(edits)
	if err != nil {
		return err
	}
	for err == nil {
		var index int64
		err = binary.Read(r, binary.BigEndian, &index)
		if err == nil {
			err = t.staged.Stage(int(index), r)
		}
	}
	if errors.Is(err, io.EOF) {
		err = nil
	}
	if err == nil && check {
		err = t.staged.Check()
	}
	if err != nil {
		t.unstage()
	}
	return err
}

func (t *tree) finish(_ context.Context, commit bool) ([]string, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	defer t.unstage()
	switch {
	case !commit:
		return nil, nil
	case t.staged == nil:
		return nil, fault.New(fault.Internal, "no files are staged")
	default:
		return t.staged.Commit()
	}
}

func (t *tree) redate(_ wire.None, r io.Reader) error {
	list, err := scan.ReceiveList(r)
	if err != nil {
		return err
	}
	dated, err := scan.DecodeDated(list)
	if err != nil {
		return err
	}
	return t.scanner.Redate(dated)
}

func (t *tree) unstage() {
	if t.staged != nil {
		t.staged.Close()
		t.staged = nil
	}
}
