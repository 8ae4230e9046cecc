package live

import (
	"context"
	"io"
	"slices"

	"github.com/berth/berth/internal/protocol/wire"
)

// HomeDir returns the path of the sandbox's home, as commands see it.
func (ws *Workspace) HomeDir() string { return ws.spec.Home }

// HasHostTools reports whether the host's programs run in the sandbox.
func (ws *Workspace) HasHostTools() bool { return ws.opts.Provider.Capabilities().HostTools }

// Probe runs a short command by which berth learns something of the sandbox. It is in no
// listing, and ends with the context. The request's Env is added to the usual one. The
// output is the first 64 KiB of both streams.
func (ws *Workspace) Probe(
	ctx context.Context, req wire.StartRequest, input string,
) (exitCode int, output string, err error) {
	req.Env, req.Stdin, req.MergeOutput, req.Helper = slices.Concat(ws.env, req.Env), true, true, true
	p, err := ws.Guest.Start(ctx, req)
	if err != nil {
		return 0, "", err
	}
	defer p.Close()
	defer context.AfterFunc(ctx, func() { _ = p.Close() })()
	// It need not read its input.
	_, _ = io.WriteString(p, input)
	_ = p.CloseStdin()
	var start beginning
	err = p.Copy(&start, &start, func(exit wire.Exit) { exitCode = exit.Code })
	return exitCode, string(start), err
}

// beginning keeps the first 64 KiB that are written to it.
type beginning []byte

func (b *beginning) Write(data []byte) (int, error) {
	*b = append(*b, data[:min(len(data), 64<<10-len(*b))]...)
	return len(data), nil
}
