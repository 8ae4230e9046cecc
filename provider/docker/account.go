package docker

import (
	"archive/tar"
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/client"

	"github.com/berth/berth/provider/internal/hostfs"
)

// account is who commands run as.
type account struct {
	name     string
	uid, gid int
}

// account owns, on the host, what the user owns.
func (l *launch) account() account {
	if os.Geteuid() == 0 || slices.Contains(l.info.SecurityOptions, "name=rootless") {
		return account{name: "root"}
	}
	return account{"berth", os.Geteuid(), os.Getegid()}
}

// addUser names the user in a new container, with the workspace's home.
func (l *launch) addUser(ctx context.Context, id string, user account) error {
	home := cmp.Or(l.spec.MountAt, l.spec.Home)
	if strings.ContainsAny(home, ":\n") {
		return nil
	}
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	for _, name := range []string{"passwd", "group"} {
		_, old, err := l.readPath(ctx, id, "/etc/"+name)
		if err != nil && !errdefs.IsNotFound(err) {
			return err
		}
		entry := hostfs.Group(string(old), user.name, user.gid)
		if name == "passwd" {
			entry = hostfs.Passwd(string(old), user.name, user.uid, user.gid, home)
		}
		if err := w.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: int64(len(entry))}); err != nil {
			return err
		}
		if _, err := io.WriteString(w, entry); err != nil {
			return err
		}
	}
	err := w.Close()
	if err == nil {
		_, err = l.CopyToContainer(ctx, id, client.CopyToContainerOptions{DestinationPath: "/etc", Content: &archive})
	}
	return err
}

// readPath describes a path in a container, and reads it if it is a small file.
func (e *engine) readPath(ctx context.Context, id, path string) (*tar.Header, []byte, error) {
	copied, err := e.CopyFromContainer(ctx, id, client.CopyFromContainerOptions{SourcePath: path})
	if err != nil {
		return nil, nil, err
	}
	archive := tar.NewReader(copied.Content)
	header, err := archive.Next()
	if err != nil {
		return nil, nil, errors.Join(err, copied.Content.Close())
	}
	content, err := io.ReadAll(io.LimitReader(archive, 4<<20))
	return header, content, errors.Join(err, copied.Content.Close())
}
