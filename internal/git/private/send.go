package private

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/berth/berth/internal/base/atomicfile"
	"github.com/berth/berth/internal/git"
)

// startSending prepares a guest that has none of the host's files or objects.
func (u *transfer) startSending(ctx context.Context) error {
	if err := os.RemoveAll(u.file("sent")); err != nil {
		return err
	}
	_, err := u.config.Guest.Files("/").Write(ctx, filepath.Join(u.Tree, ".git"), 0o644,
		strings.NewReader("gitdir: "+u.Private+"\n"))
	return err
}

// send makes objects, and all that they reach, available inside. A guest that
// shares the host's files borrows them already. Any other gets a pack with its
// index, which needs no git there.
func (u *transfer) send(ctx context.Context, ids ...string) error {
	if !u.config.RemoteTree {
		return nil
	}
	earlier := u.sent()
	sorted := slices.Sorted(slices.Values(earlier))
	ids = slices.DeleteFunc(git.Distinct(ids...), func(id string) bool {
		_, sent := slices.BinarySearch(sorted, "^"+id)
		return sent
	})
	if len(ids) == 0 {
		return nil
	}
	// Git writes a pack among the objects, and can only rename it from there.
	dir, err := os.MkdirTemp(u.Store().Objects(), "tmp_send-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	var names string
	err = pipe(func(list io.Writer) error {
		return u.git().WithLines(slices.Concat(ids, earlier)...).Stream(ctx, list, listObjects...)
	}, func(list io.Reader) (err error) {
		names, err = u.git().WithStdin(list).Line(ctx, "pack-objects",
			"-q", "--non-empty", "--delta-base-offset", filepath.Join(dir, "pack"))
		return err
	})
	for _, name := range strings.Fields(names) {
		err = errors.Join(err, u.sendPack(ctx, dir, "pack-"+name))
	}
	if err != nil {
		return err
	}
	record := git.Lines(append(earlier, git.Without(ids...)...))
	return atomicfile.Copy(u.file("sent"), record, atomicfile.Options{Perm: 0o600})
}

// sent returns the revisions that leave out all that the guest has been sent.
func (u *transfer) sent() []string {
	record, _ := os.ReadFile(u.file("sent"))
	return strings.Fields(string(record))
}

// sendPack marks the pack as kept, so that git gc inside cannot drop what the
// host believes to be there.
func (u *transfer) sendPack(ctx context.Context, dir, name string) error {
	files, marks := u.config.Guest.Files(u.Private), []string{".keep"}
	if u.Sources.Partial {
		marks = append(marks, ".promisor")
	}
	for _, suffix := range marks {
		if _, err := files.Write(ctx, "objects/pack/"+name+suffix, 0o444, strings.NewReader("")); err != nil {
			return err
		}
	}
	for _, suffix := range []string{".pack", ".idx"} {
		file, err := os.Open(filepath.Join(dir, name+suffix))
		if err != nil {
			return err
		}
		_, err = files.Write(ctx, "objects/pack/"+name+suffix, 0o444, file)
		if err := errors.Join(err, file.Close()); err != nil {
			return err
		}
	}
	return nil
}
