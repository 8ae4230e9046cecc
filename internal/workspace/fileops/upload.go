// Package fileops changes a live workspace's files for a program, each time as a step.
package fileops

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/process/permit"
	"github.com/berth/berth/internal/protocol/wire"
	"github.com/berth/berth/internal/workspace/live"
)

// MaxSize is the size of the largest file that can be received.
const MaxSize = 2 << 30

// Receive verifies content and only then writes it. The content is spooled on
// the host, so that a slow sender holds no permit.
func Receive(ctx context.Context, ws *live.Workspace, req api.Upload, content io.Reader) (api.File, error) {
	name, err := check(ws, req)
	if err != nil {
		return api.File{}, err
	}
	spool, err := os.CreateTemp(ws.Record().Dir.Host(), "upload-")
	if err != nil {
		return api.File{}, err
	}
	defer spool.Close()
	if err := os.Remove(spool.Name()); err != nil { // so that a crash leaves nothing
		return api.File{}, err
	}
	hash := sha256.New()
	size, err := io.Copy(io.MultiWriter(spool, hash), io.LimitReader(content, req.Size+1))
	switch got := hex.EncodeToString(hash.Sum(nil)); {
	case fault.Is(err, fault.Limit):
		return api.File{}, err
	case err != nil:
		return api.File{}, badUpload(req, "broke off after %d of %d bytes (%s)", size, req.Size, err.Error())
	case size > req.Size:
		return api.File{}, badUpload(req, "is longer than the declared %d bytes", req.Size)
	case size < req.Size:
		return api.File{}, badUpload(req, "has %d bytes, not the declared %d", size, req.Size)
	case !strings.EqualFold(got, req.SHA256):
		return api.File{}, badUpload(req, "has the SHA-256 %s, not the declared one", got)
	}
	return Write(ctx, ws, name, fs.FileMode(req.Mode), io.NewSectionReader(spool, 0, size), false)
}

func badUpload(req api.Upload, format string, args ...any) error {
	return fault.New(fault.Invalid, "the upload of %s %s; nothing was written", req.Path, fmt.Sprintf(format, args...)).
		WithHint("declare its size in bytes and its SHA-256 in hex, and send it again")
}

func check(ws *live.Workspace, req api.Upload) (name string, err error) {
	switch digest, err := hex.DecodeString(req.SHA256); {
	case req.Size > MaxSize:
		return "", fault.New(fault.Limit, "%s is larger than %s, the most that can be uploaded; nothing was written",
			req.Path, humanize.IBytes(MaxSize)).
			WithHint("split it, or fetch it from inside the workspace")
	case req.Size < 0, err != nil, len(digest) != sha256.Size:
		return "", badUpload(req, "has no valid size and SHA-256")
	case fs.FileMode(req.Mode)&^fs.ModePerm != 0:
		return "", fault.New(fault.Invalid, "%#o is not a file's mode; nothing was written", req.Mode).
			WithHint("give permission bits in decimal: 420 for 0644, 493 for 0755")
	}
	return Name(ws, req.Path)
}

// Name returns the name, relative to the workspace, of a file that may be
// written.
func Name(ws *live.Workspace, given string) (string, error) {
	name := path.Clean(given)
	if path.IsAbs(name) {
		name, _ = filepath.Rel(ws.Record().Root, name) // both are absolute
	}
	switch {
	case !filepath.IsLocal(name):
		return "", fault.New(fault.PathEscape, "%q is outside the workspace; nothing was written", given).
			WithHint("give a path relative to %s", ws.Record().Root)
	case name == ".", strings.Contains("/"+strings.ToLower(name)+"/", "/.git/"):
		return "", fault.New(fault.Invalid, "%q is not a file that can be written", given).
			WithHint("name a file in the workspace, outside .git")
	}
	return name, nil
}

// Write writes a file as one step. The name is from [Name]. Setup is as in
// [live.Step].
func Write(
	ctx context.Context, ws *live.Workspace, name string, mode fs.FileMode, content io.Reader, setup bool,
) (api.File, error) {
	var written wire.FileInfo
	// An exclusive permit, because a link on the way could lead to any path.
	step := live.Step{Label: "write " + name, Access: permit.Request{Exclusive: true}, Setup: setup}
	step.Writes = func(ctx context.Context) ([]string, error) { return resolve(ctx, ws, name) }
	err := ws.Step(ctx, step, func(ctx context.Context) (err error) {
		written, err = ws.Guest.Files(ws.Record().Root).Write(ctx, name, mode, content)
		return err
	})
	return written.Describe(), err
}

// resolve returns the path that a write to name replaces, without links on the way.
func resolve(ctx context.Context, ws *live.Workspace, name string) ([]string, error) {
	resolved, err := wire.ToolResolve.Call(ctx, ws.Guest, []wire.Name{{Path: name, KeepLink: true}})
	switch {
	case err != nil:
		return nil, err
	case len(resolved) != 1:
		return nil, io.ErrUnexpectedEOF
	case resolved[0].Outside:
		return nil, fault.New(fault.PathEscape, "%q leads outside the workspace; nothing was written", name).
			WithHint("give a path that stays within %s", ws.Record().Root)
	}
	target, err := Name(ws, resolved[0].Path)
	return []string{target}, err
}
