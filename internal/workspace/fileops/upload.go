package fileops

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/protocol/wire"
	"github.com/berth/berth/internal/workspace/live"
)

// MaxSize is the size of the largest upload.
const MaxSize = 2 << 30

// Receive verifies content and only then writes it.
func Receive(ctx context.Context, ws *live.Workspace, req api.Upload, content io.Reader) (api.File, error) {
	name, err := check(ws, req)
	if err != nil {
		return api.File{}, err
	}
	spool, err := newSpool(ws)
	if err != nil {
		return api.File{}, err
	}
	defer spool.Close()
	hash := sha256.New()
	size, err := io.Copy(io.MultiWriter(spool, hash), io.LimitReader(content, cmp.Or(req.Size, MaxSize)+1))
	switch got := hex.EncodeToString(hash.Sum(nil)); {
	case fault.Is(err, fault.Limit):
		return api.File{}, err
	case err != nil:
		return api.File{}, badUpload(req, "broke off after %d bytes (%s)", size, err.Error())
	case size > MaxSize:
		return api.File{}, tooLarge(req.Path)
	case size > req.Size && req.Size > 0:
		return api.File{}, badUpload(req, "is longer than the declared %d bytes", req.Size)
	case size < req.Size:
		return api.File{}, badUpload(req, "has %d bytes, not the declared %d", size, req.Size)
	case req.SHA256 != "" && !strings.EqualFold(got, req.SHA256):
		return api.File{}, badUpload(req, "has the SHA-256 %s, not the declared one", got)
	}
	return Write(ctx, ws, name, fs.FileMode(req.Mode), io.NewSectionReader(spool, 0, size), false)
}

// newSpool returns a file on the host for an upload to arrive in, so that a slow
// sender holds no permit. It has no name, so a crash leaves nothing.
func newSpool(ws *live.Workspace) (*os.File, error) {
	spool, err := os.CreateTemp(ws.Record().Dir.Host(), "upload-")
	if err != nil {
		return nil, err
	}
	err = os.Remove(spool.Name())
	if err != nil {
		return nil, errors.Join(err, spool.Close())
	}
	return spool, nil
}

func badUpload(req api.Upload, format string, args ...any) error {
	return fault.New(fault.Invalid, "the upload of %s %s; nothing was written", req.Path, fmt.Sprintf(format, args...)).
		WithHint("send it again; if you declare them, give its size in bytes and its SHA-256 in hex")
}

func tooLarge(name string) error {
	return fault.New(fault.Limit, "%s is larger than %s, the most that can be uploaded; nothing was written",
		name, humanize.IBytes(MaxSize)).
		WithHint("split it, or fetch it from inside the workspace")
}

func check(ws *live.Workspace, req api.Upload) (name string, err error) {
	switch digest, err := hex.DecodeString(req.SHA256); {
	case req.Size > MaxSize:
		return "", tooLarge(req.Path)
	case req.Size < 0, err != nil, len(digest) != sha256.Size && req.SHA256 != "":
		return "", badUpload(req, "has no valid size and SHA-256")
	case fs.FileMode(req.Mode)&^fs.ModePerm != 0:
		return "", fault.New(fault.Invalid, "%#o is not a file's mode; nothing was written", req.Mode).
			WithHint("give permission bits in decimal: 420 for 0644, 493 for 0755")
	}
	return Name(ws, req.Path)
}

// Write writes a file as one step. The name is from [Name]. Setup is as in
// [live.Step].
func Write(
	ctx context.Context, ws *live.Workspace, name string, mode fs.FileMode, content io.Reader, setup bool,
) (api.File, error) {
	step := newStep("write "+name, func(ctx context.Context) ([]string, error) {
		at, err := resolve(ctx, ws, wire.Name{Path: name, KeepLink: true})
		return []string{at.Path}, err
	})
	step.Setup = setup
	var written wire.FileInfo
	err := ws.Step(ctx, step, func(ctx context.Context) (err error) {
		written, err = filesOf(ws).Write(ctx, name, mode, content)
		return err
	})
	return written.Describe(), err
}
