package private

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/berth/berth/internal/base/atomicfile"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/base/clip"
	"github.com/berth/berth/internal/base/crashpoint"
	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/protocol/wire"
	"github.com/berth/berth/internal/tree/gitdir"
)

// transfer copies objects between the store and the private directory.
type transfer struct {
	*worktree
	objects *objectStore
	// refusedObjects were the last to be too large, and refusal says so. They are
	// remembered so that each sync does not read up to the limit again.
	refusedObjects string
	refusal        error
}

// receive copies objects out of the private directory, with all that they
// reach, and returns their types. Those that are needed must turn out to have
// the given types; the optional ones may not exist at all.
func (u *transfer) receive(ctx context.Context, needed objectTypes, optional []string) (objectTypes, error) {
	wanted := git.Distinct(slices.AppendSeq(slices.Clone(optional), maps.Keys(needed))...)
	types, err := u.objects.types(ctx, wanted)
	if err != nil {
		return nil, err
	}
	// After a failure the host may have an object and lack what that reaches.
	whole := func(id string) bool { return types[id] != "" && u.unread == nil }
	lacking := slices.DeleteFunc(slices.Clone(wanted), whole)
	if len(lacking) > 0 {
		if err := u.receiveLacking(ctx, lacking); err != nil {
			return nil, err
		}
		types, err = u.objects.types(ctx, wanted)
		if err != nil {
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

func (u *transfer) receiveLacking(ctx context.Context, lacking []string) error {
	key := strings.Join(lacking, " ")
	if key == u.refusedObjects {
		return u.refusal
	}
	// First, so that the host never has a pointer without its content.
	if err := u.receiveLargeFiles(ctx); err != nil {
		return err
	}
	err := u.receivePack(ctx, lacking)
	if _, refused := errors.AsType[*tooLarge](err); refused {
		u.refusedObjects, u.refusal = key, err
	}
	return err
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
var listObjects = []string{"rev-list", "--objects", "--ignore-missing", "--missing=allow-any", "--stdin"}

func (u *transfer) receivePack(ctx context.Context, wanted []string) error {
	have := git.Distinct(u.Base, u.Inside.State.Commit, u.Inside.State.Index, u.Inside.State.Progress, u.Agreed.Commit)
	revisions := slices.Concat(wanted, git.Without(have...))
	if u.config.RemoteTree {
		revisions = append(revisions, u.sent()...)
	}
	// --strict insists on every object that the pack refers to, which a partial
	// clone need not have. There the links are checked as git fetch does it.
	check := packCheck{option: "--strict"}
	if u.Sources.Partial {
		check = packCheck{option: "--fsck-objects", links: true, have: have}
	}
	return u.copyPack(ctx, check, func(list io.Writer) error {
		return u.gitInside(ctx, git.Lines(revisions), list, listObjects...)
	})
}

// CheckObjects fails with a [*git.Error] if git inside cannot read the history
// of its own refs.
func (s *Syncer) CheckObjects(ctx context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, err := s.sync(ctx); err != nil {
		return err
	}
	for _, u := range s.worktrees {
		// Nothing is unread where git was not used, and the image may have no git.
		if u.unread == nil {
			continue
		}
		err := u.transfer.gitInside(ctx, git.Lines(git.Without(u.Base)), io.Discard,
			"rev-list", "--objects", "--quiet", "--missing=allow-promisor", "--all", "--stdin")
		if err != nil {
			return err
		}
	}
	return nil
}

// Recover copies to the store every object that only the sandbox has, which may
// include some that the store has lost.
func (s *Syncer) Recover(ctx context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, u := range s.worktrees {
		err := u.transfer.copyPack(ctx, packCheck{option: "--fsck-objects"}, func(list io.Writer) error {
			return u.transfer.gitInside(ctx, nil, list,
				"cat-file", "--batch-all-objects", "--unordered", "--batch-check=%(objectname)")
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// packCheck says how a pack is checked: by an option of git index-pack, and
// perhaps by [checkLinks].
type packCheck struct {
	option string
	links  bool
	have   []string
}

// copyPack has the guest pack the objects that it lists, and admits them.
func (u *transfer) copyPack(ctx context.Context, check packCheck, list func(io.Writer) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var refused error
	err := pipe(func(pack io.Writer) error {
		// With --local, what is borrowed from the host stays out.
		return pipe(list, func(ids io.Reader) error {
			return u.gitInside(ctx, ids, pack, "pack-objects", "-q", "--local", "--stdout")
		})
	}, func(pack io.Reader) error {
		err := u.objects.acceptPack(ctx, pack, check)
		if _, over := errors.AsType[*tooLarge](err); over {
			refused = err
			cancel()
		}
		return err
	})
	return cmp.Or(refused, err)
}

// acceptPack checks a pack off to the side, and adds it to the store only if it is
// sound and within bounds.
func (u *objectStore) acceptPack(ctx context.Context, stream io.Reader, check packCheck) error {
	const what = "the new git objects"
	bounded := &boundedReader{from: stream, most: u.bounds().packBytes, what: what}
	pack := bufio.NewReader(bounded)
	header, err := pack.Peek(12)
	if err != nil {
		return err
	}
	count := int64(binary.BigEndian.Uint32(header[8:]))
	if count == 0 {
		return nil
	}
	if most := u.bounds().packObjects; count > most {
		return &tooLarge{what, most, "objects"}
	}
	objects := u.Store().Objects()
	quarantine := filepath.Join(objects, "tmp_incoming")
	defer os.RemoveAll(quarantine)
	if err := errors.Join(os.RemoveAll(quarantine), os.MkdirAll(filepath.Join(quarantine, "pack"), 0o777)); err != nil {
		return err
	}
	runner := u.Repo.Quarantined(quarantine).Offline()
	report, err := runner.WithStdin(pack).Line(ctx, "index-pack", "--stdin", check.option, "--index-version=2")
	report, _, _ = strings.Cut(report, "\n")
	name := "/pack/pack-" + strings.TrimPrefix(report, "pack\t")
	err = cmp.Or(bounded.failure, err)
	if err == nil && check.links {
		err = checkLinks(ctx, runner, quarantine+name+".idx", check.have)
	}
	if err != nil {
		return err
	}
	crashpoint.Reach("sync.pack")
	admit := func(file string) error { return os.Rename(quarantine+file, objects+file) }
	return errors.Join(admit(name+".pack"), admit(name+".idx"))
}

// checkLinks demands that whatever the objects of a pack refer to is either
// there or promised by the remote.
func checkLinks(ctx context.Context, runner git.Runner, packIndex string, have []string) error {
	data, err := os.ReadFile(packIndex)
	if err != nil {
		return err
	}
	listing, err := runner.WithStdin(bytes.NewReader(data)).Line(ctx, "show-index")
	if err != nil {
		return err
	}
	revisions := git.Without(have...)
	for line := range strings.Lines(listing) {
		revisions = append(revisions, strings.Fields(line)[1])
	}
	runner = runner.WithLines(revisions...)
	return runner.Run(ctx, "rev-list", "--objects", "--quiet", "--missing=allow-promisor", "--stdin")
}

// gitInside runs git on the private directory, with [gitdir.MergedIndex] for
// its index. It never looks at the tree or the network.
func (u *transfer) gitInside(ctx context.Context, stdin io.Reader, stdout io.Writer, args ...string) error {
	env := caller.Environ(u.config.Env).Filter(func(name string) bool { return !strings.HasPrefix(name, "GIT_") })
	env = append(append(env, git.OfflineEnv()...), "GIT_DIR="+u.Private, "GIT_WORK_TREE="+u.Private,
		"GIT_INDEX_FILE="+path.Join(u.Private, gitdir.MergedIndex), "LC_ALL=C")
	program := []string{"git", "-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=false"}
	result, err := wire.Run(ctx, u.config.Guest, wire.Command{
		Argv: slices.Concat(program, plainIndex, args), Dir: u.Private, Env: env, Stdin: stdin, Stdout: stdout,
	})
	if err == nil && result.ExitCode != 0 {
		stderr, _, _ := bytes.Cut(clip.Head(result.Stderr, 300), []byte("\n"))
		return &git.Error{Args: args, Status: result.ExitCode, Stderr: string(stderr)}
	}
	return err
}

// bounds limit what one transfer takes from a guest, which could otherwise fill
// the host's disk or memory. docs/git.md states them.
type bounds struct {
	packObjects, packBytes   int64
	largeObjects, largeBytes int64
}

func (u *worktree) bounds() bounds {
	if u.config.bounds != nil {
		return *u.config.bounds
	}
	return bounds{packObjects: 4_000_000, packBytes: 4 << 30, largeObjects: 100_000, largeBytes: 16 << 30}
}

// tooLarge is not a [fault.Limit]: that would also stop the commands with which the
// user can make the transfer smaller.
type tooLarge struct {
	what string
	most int64
	unit string
}

func (e *tooLarge) Error() string {
	return fmt.Sprintf("%s come to more than the %d %s that berth takes at once", e.what, e.most, e.unit)
}

// boundedReader fails once more than most bytes have been read.
type boundedReader struct {
	from       io.Reader
	most, read int64
	what       string
	failure    error
}

func (b *boundedReader) Read(p []byte) (int, error) {
	n, err := b.from.Read(p)
	b.read += int64(n)
	if b.read > b.most {
		b.failure = &tooLarge{b.what, b.most, "bytes"}
		return 0, b.failure
	}
	return n, err
}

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
