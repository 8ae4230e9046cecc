package e2b

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/pkg/sftp"

	"github.com/berth/berth"
	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/atomicfile"
	"github.com/berth/berth/internal/protocol/bridge"
	"github.com/berth/berth/internal/protocol/wire"
)

const (
	// maxReplies bounds what a sandbox can make this server hold, as with an endless listing.
	maxReplies = 64 << 20
	maxLinks   = 40
)

// commandFiles reaches whatever a command can, through the SFTP server that berth runs as one.
type commandFiles struct {
	ws      *berth.Workspace
	client  *sftp.Client
	replies *budgeted
	// wait returns once the command has ended.
	wait func()
}

// budgeted fails once more has been read than is left.
type budgeted struct {
	io.Reader
	left atomic.Int64
}

func (b *budgeted) Read(p []byte) (int, error) {
	n, err := b.Reader.Read(p)
	if b.left.Add(-int64(n)) < 0 {
		return 0, fault.New(fault.Limit, "the sandbox's answer is too long")
	}
	return n, err
}

func openCommandFiles(ctx context.Context, ws *berth.Workspace) (fileSystem, error) {
	stdin, requests := io.Pipe()
	replies, stdout := io.Pipe()
	ctx, cancel := context.WithCancel(ctx)
	ended := make(chan error, 1)
	go func() {
		_, err := ws.Exec(ctx, api.ExecRequest{Argv: []string{api.BuiltinSFTP}, Mode: api.ExecBuiltin},
			api.Streams{Stdin: stdin, Stdout: stdout})
		_, _ = stdin.Close(), stdout.Close()
		ended <- err
	}()
	f := &commandFiles{ws: ws, replies: &budgeted{Reader: replies}}
	f.replies.left.Store(maxReplies)
	end := func() error {
		_, _ = requests.Close(), replies.Close()
		cancel()
		return <-ended
	}
	// The client can panic at a malformed reply. Without concurrency, that ends only this request.
	client, err := sftp.NewClientPipe(f.replies, requests, sftp.UseConcurrentReads(false))
	if err != nil {
		if cause := end(); cause != nil && !fault.Is(cause, fault.Canceled) {
			return nil, cause
		}
		return nil, fault.New(fault.OutcomeUnknown, "the sandbox's files cannot be reached: %w", err)
	}
	f.client, f.wait = client, func() { _ = end() }
	return f, nil
}

func (f *commandFiles) close() {
	f.wait()
	_ = f.client.Close()
}

// fileFault gives an SFTP error its code.
func fileFault(name string, err error) error {
	_, known := errors.AsType[*fault.Error](err)
	_, refused := errors.AsType[*sftp.StatusError](err)
	switch {
	case err == nil, known:
		return err
	case errors.Is(err, fs.ErrNotExist):
		return fault.New(fault.NotFound, "%s does not exist", name)
	case errors.Is(err, fs.ErrPermission), strings.Contains(err.Error(), "read-only file system"):
		return fault.New(fault.Denied, "%s: permission denied", name).
			WithHint("a sandbox has no root, and writes only in its home and its temporary directory")
	case refused && strings.Contains(err.Error(), "no space left"):
		return fault.New(fault.Limit, "%s: no space left", name)
	case refused, errors.As(err, new(*fs.PathError)):
		return fault.New(fault.Invalid, "%s: %w", name, err)
	}
	return fault.New(fault.OutcomeUnknown, "%s: the sandbox stopped answering: %w", name, err)
}

func (f *commandFiles) describe(dir string, info fs.FileInfo) api.File {
	described := wire.FileInfo{Name: info.Name(), Mode: info.Mode(), Size: info.Size(), ModTime: info.ModTime()}
	if info.Mode()&fs.ModeSymlink != 0 {
		described.Target, _ = f.client.ReadLink(path.Join(dir, info.Name()))
	}
	return described.Describe()
}

func (f *commandFiles) stat(_ context.Context, at place) (api.File, error) {
	info, err := f.client.Lstat(at.absolute)
	if err != nil && strings.Contains(err.Error(), "not a directory") {
		err = fs.ErrNotExist
	}
	if err != nil {
		return api.File{}, fileFault(at.absolute, err)
	}
	return f.describe(path.Dir(at.absolute), info), nil
}

func (f *commandFiles) list(ctx context.Context, dir place) (files []api.File, _ error) {
	infos, err := f.client.ReadDirContext(ctx, dir.absolute)
	for _, info := range infos {
		if info.Name() != bridge.Program { // this very server, which is there only meanwhile
			files = append(files, f.describe(dir.absolute, info))
		}
	}
	slices.SortFunc(files, func(a, b api.File) int { return strings.Compare(a.Name, b.Name) })
	return files, fileFault(dir.absolute, err)
}

func notRegular(name string) error { return fault.New(fault.Invalid, "%s is not a regular file", name) }

func (f *commandFiles) read(_ context.Context, at place, out io.Writer) error {
	info, err := f.client.Stat(at.absolute)
	if err != nil {
		return fileFault(at.absolute, err)
	}
	if !info.Mode().IsRegular() {
		return notRegular(at.absolute)
	}
	file, err := f.client.Open(at.absolute)
	if err != nil {
		return fileFault(at.absolute, err)
	}
	defer file.Close()
	f.replies.left.Store(1 << 62) // none of it is held
	_, err = file.WriteTo(out)
	return fileFault(at.absolute, err)
}

// follow returns the path that links lead to, and what is there if anything is.
func (f *commandFiles) follow(name string) (string, fs.FileInfo, error) {
	for range maxLinks {
		info, err := f.client.Lstat(name)
		if errors.Is(err, fs.ErrNotExist) {
			return name, nil, nil
		} else if err != nil || info.Mode()&fs.ModeSymlink == 0 {
			return name, info, err
		}
		target, err := f.client.ReadLink(name)
		if err != nil {
			return name, nil, err
		}
		if !path.IsAbs(target) {
			target = path.Join(path.Dir(name), target)
		}
		name = target
	}
	return name, nil, fault.New(fault.Invalid, "%s: too many levels of symbolic links", name)
}

// write leaves the old content unless all of the new arrives.
func (f *commandFiles) write(ctx context.Context, at place, content io.Reader) error {
	can, err := f.ws.Capabilities(ctx)
	if err != nil {
		return err
	}
	name, old, err := f.follow(at.absolute)
	if err == nil && old != nil && !old.Mode().IsRegular() {
		return notRegular(at.absolute)
	}
	if err == nil {
		err = f.client.MkdirAll(path.Dir(name))
	}
	if err != nil {
		return fileFault(at.absolute, err)
	}
	temp := path.Join(path.Dir(name), atomicfile.TempName())
	file, err := f.client.OpenFile(temp, os.O_WRONLY|os.O_CREATE|os.O_EXCL)
	if err != nil {
		return fileFault(at.absolute, err)
	}
	if old != nil {
		err = file.Chmod(old.Mode().Perm())
	}
	if err == nil {
		err = fill(file, content, can.MaxUpload)
	}
	if err = cmp.Or(err, file.Close()); err == nil {
		err = f.client.PosixRename(temp, name)
	}
	if err != nil {
		_ = f.client.Remove(temp)
	}
	return fileFault(at.absolute, err)
}

// fill copies by hand, because the client's own way takes an upload that breaks off for a whole one.
func fill(file io.Writer, content io.Reader, limit int64) error {
	buffer := make([]byte, 32<<10)
	for size := int64(0); ; {
		n, broken := content.Read(buffer)
		if size += int64(n); size > limit {
			return fault.New(fault.Limit, "the upload is larger than %d bytes; nothing was written", limit)
		}
		if _, err := file.Write(buffer[:n]); err != nil || errors.Is(broken, io.EOF) {
			return err
		} else if broken != nil {
			return fault.New(fault.Invalid, "the upload broke off after %d bytes; nothing was written", size)
		}
	}
}

func (f *commandFiles) move(ctx context.Context, from, to place) error {
	_, err := f.client.Lstat(from.absolute)
	if err != nil {
		return fileFault(from.absolute, err)
	}
	err = f.client.MkdirAll(path.Dir(to.absolute))
	if err == nil {
		err = f.client.PosixRename(from.absolute, to.absolute)
	}
	if err == nil || !strings.Contains(err.Error(), "cross-device") {
		return fileFault(to.absolute, err)
	}
	// The home and the temporary directory are different mounts.
	if there, err := f.client.Stat(to.absolute); err == nil && there.IsDir() {
		return fault.New(fault.Exists, "%s is in the way; nothing was moved", to.absolute)
	}
	p, err := f.ws.Exec(ctx, api.ExecRequest{Argv: []string{"mv", "-f", from.absolute, to.absolute}}, api.Streams{})
	if err == nil && (p.ExitCode == nil || *p.ExitCode != 0) {
		return fault.New(fault.Invalid, "%s could not be moved to %s", from.absolute, to.absolute).
			WithHint("run mv to see why")
	}
	return err
}

func (f *commandFiles) makeDir(_ context.Context, at place) error {
	return fileFault(at.absolute, f.client.MkdirAll(at.absolute))
}

func (f *commandFiles) remove(ctx context.Context, at place) error {
	info, err := f.client.Lstat(at.absolute)
	if err == nil {
		err = f.removeAll(ctx, at.absolute, info)
	}
	return fileFault(at.absolute, err)
}

// removeAll follows no link, unlike the client's own.
func (f *commandFiles) removeAll(ctx context.Context, name string, info fs.FileInfo) (err error) {
	if !info.IsDir() {
		return f.client.Remove(name)
	}
	inside, err := f.client.ReadDirContext(ctx, name)
	if err != nil {
		return err
	}
	for _, entry := range inside {
		err := f.removeAll(ctx, path.Join(name, entry.Name()), entry)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return f.client.RemoveDirectory(name)
}
