package private

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/berth/berth/internal/crashpoint"
	"github.com/berth/berth/internal/git"
)

// receive copies objects out of the private directory, with all that they
// reach, and returns their types. Those that are needed must turn out to have
// the given types; the optional ones may not exist at all.
func (u *unit) receive(ctx context.Context, needed map[string]string, optional []string) (map[string]string, error) {
	wanted := set(slices.AppendSeq(slices.Clone(optional), maps.Keys(needed))...)
	types, err := u.types(ctx, wanted)
	if err != nil {
		return nil, err
	}
	if lacking := slices.DeleteFunc(slices.Clone(wanted), func(id string) bool { return types[id] != "" }); len(lacking) > 0 {
		// First, so that the host never has a pointer without its content.
		if err := u.receiveLargeFiles(ctx); err != nil {
			return nil, err
		}
		if err := u.receivePack(ctx, lacking); err != nil {
			return nil, err
		}
		if types, err = u.types(ctx, wanted); err != nil {
			return nil, err
		}
	}
	for _, id := range wanted {
		if kind, ok := needed[id]; ok && types[id] != kind {
			return nil, fmt.Errorf("there is no %s %s", kind, id)
		}
	}
	return types, nil
}

// pipe runs two steps at once, the second reading what the first writes. If both
// fail, the error is that of the one that failed first.
func pipe(produce func(io.Writer) error, consume func(io.Reader) error) error {
	read, write := io.Pipe()
	produced := make(chan error, 1)
	go func() {
		err := produce(write)
		produced <- err
		write.CloseWithError(err)
	}()
	err := consume(read)
	select {
	case first := <-produced:
		return cmp.Or(first, err)
	default:
	}
	if err == nil {
		_, _ = io.Copy(io.Discard, read)
	}
	read.Close()
	return cmp.Or(err, <-produced)
}

// listObjects is the git command that names what a pack must hold. It passes
// over objects that are absent, as they may be from a partial clone.
func listObjects() []string {
	return []string{"rev-list", "--objects", "--ignore-missing", "--missing=allow-any", "--stdin"}
}

func (u *unit) receivePack(ctx context.Context, wanted []string) error {
	have := set(u.Base, u.Inside.State.Commit, u.Inside.State.Index, u.Inside.State.Progress, u.Agreed.Commit)
	revisions := lines("", wanted) + lines("^", have)
	if u.config.SeparateFiles {
		sent, _ := os.ReadFile(u.file("sent"))
		revisions += string(sent)
	}
	return pipe(func(pack io.Writer) error {
		return pipe(
			func(list io.Writer) error {
				return u.gitInside(ctx, strings.NewReader(revisions), list, listObjects()...)
			},
			// With --local, what is borrowed from the host stays out.
			func(list io.Reader) error {
				return u.gitInside(ctx, list, pack, "pack-objects", "-q", "--local", "--stdout")
			},
		)
	}, func(pack io.Reader) error { return u.admit(ctx, pack, have) })
}

// admit checks a pack off to the side, and adds it to the repository only if it
// is sound and leaves nothing dangling.
func (u *unit) admit(ctx context.Context, stream io.Reader, have []string) error {
	pack := bufio.NewReader(stream)
	if header, err := pack.Peek(12); err != nil || binary.BigEndian.Uint32(header[8:]) == 0 {
		return err
	}
	objects := filepath.Join(u.Repo.CommonDir, "objects")
	// Git's own name for such a place, so that git gc sweeps up after a crash.
	quarantine := filepath.Join(objects, fmt.Sprintf("tmp_objdir-berth-%.8x", sha256.Sum256([]byte(u.Anchors))))
	defer os.RemoveAll(quarantine)
	if err := errors.Join(
		os.RemoveAll(quarantine),
		os.MkdirAll(filepath.Join(quarantine, "pack"), 0o777),
		os.Mkdir(filepath.Join(quarantine, "info"), 0o777),
		os.WriteFile(filepath.Join(quarantine, "info", "alternates"), []byte("..\n"), 0o666),
	); err != nil {
		return err
	}
	runner := u.git().WithEnv("GIT_OBJECT_DIRECTORY=" + quarantine)
	// --strict insists on every object that the pack refers to, which a partial
	// clone need not have. There the links are checked as git fetch does it.
	check := "--strict"
	if u.Sources.Partial {
		check = "--fsck-objects"
	}
	report, err := runner.WithStdin(pack).Line(ctx, "index-pack", "--stdin", check)
	if err == nil && u.Sources.Partial {
		err = u.checkLinks(ctx, runner, quarantine, have)
	}
	if err != nil {
		return err
	}
	crashpoint.Reach("sync.pack")
	report, _, _ = strings.Cut(report, "\n")
	name := "pack-" + strings.TrimPrefix(report, "pack\t")
	return errors.Join(
		os.MkdirAll(filepath.Join(objects, "pack"), 0o777),
		os.Rename(filepath.Join(quarantine, "pack", name+".pack"), filepath.Join(objects, "pack", name+".pack")),
		os.Rename(filepath.Join(quarantine, "pack", name+".idx"), filepath.Join(objects, "pack", name+".idx")),
	)
}

// checkLinks demands that whatever the objects in quarantine refer to is either
// there or promised by the remote.
func (u *unit) checkLinks(ctx context.Context, runner git.Runner, quarantine string, have []string) error {
	indexes, _ := fs.Glob(os.DirFS(quarantine), "pack/*.idx")
	revisions := lines("^", have)
	for _, name := range indexes {
		data, err := os.ReadFile(filepath.Join(quarantine, name))
		if err != nil {
			return err
		}
		listing, err := runner.WithStdin(bytes.NewReader(data)).Line(ctx, "show-index")
		if err != nil {
			return err
		}
		var ids []string
		for line := range strings.Lines(listing) {
			ids = append(ids, strings.Fields(line)[1])
		}
		revisions += lines("", ids)
	}
	return runner.WithStdin(strings.NewReader(revisions)).Run(ctx, "rev-list", "--objects", "--quiet", "--missing=allow-promisor", "--stdin")
}
