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
func (t *transfer) receive(ctx context.Context, needed objectTypes, optional []string) (objectTypes, error) {
	wanted := git.Distinct(slices.AppendSeq(slices.Clone(optional), maps.Keys(needed))...)
	types, err := t.objects.types(ctx, wanted)
	if err != nil {
		return nil, err
	}
	// After a failure the host may have an object and lack what that reaches.
	whole := func(id string) bool { return types[id] != "" && t.unread == nil }
	lacking := slices.DeleteFunc(slices.Clone(wanted), whole)
	if len(lacking) > 0 {
		if err := t.receiveLacking(ctx, lacking); err != nil {
			return nil, err
		}
		types, err = t.objects.types(ctx, wanted)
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

func (t *transfer) receiveLacking(ctx context.Context, lacking []string) error {
	key := strings.Join(lacking, " ")
	if key == t.refusedObjects {
		return t.refusal
	}
	// First, so that the host never has a pointer without its content.
	if err := t.receiveLFSObjects(ctx); err != nil {
		return err
	}
	err := t.receivePack(ctx, lacking)
	if _, refused := errors.AsType[*tooLarge](err); refused {
		t.refusedObjects, t.refusal = key, err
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

func (t *transfer) receivePack(ctx context.Context, wanted []string) error {
	have := git.Distinct(t.Base, t.Inside.State.Commit, t.Inside.State.Index, t.Inside.State.Progress, t.Agreed.Commit)
	revisions := slices.Concat(wanted, git.Without(have...))
	if t.sends() {
		revisions = append(revisions, t.sent()...)
	}
	// --strict insists on every object that the pack refers to, which a partial
	// clone need not have. There the links are checked as git fetch does it.
	check := packCheck{option: "--strict"}
	if t.Sources.Partial {
		check = packCheck{option: "--fsck-objects", links: true, have: have}
	}
	return t.copyPack(ctx, check, listObjects, git.Lines(revisions))
}

// CheckObjects fails with a [*git.Error] if git inside cannot read the history
// of its own refs.
func (s *Syncer) CheckObjects(ctx context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, err := s.sync(ctx); err != nil {
		return err
	}
	return s.each(func(p *pair) error {
		// Nothing is unread where git was not used, and the image may have no git.
		if p.unread == nil {
			return nil
		}
		return p.transfer.gitInside(ctx, git.Lines(git.Without(p.Base)), io.Discard,
			"rev-list", "--objects", "--quiet", "--missing=allow-promisor", "--all", "--stdin")
	})
}

// Recover copies to the store every object that only the sandbox has, which may
// include some that the store has lost.
func (s *Syncer) Recover(ctx context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	all := []string{"cat-file", "--batch-all-objects", "--unordered", "--batch-check=%(objectname)"}
	check := packCheck{option: "--fsck-objects"}
	return s.each(func(p *pair) error { return p.transfer.copyPack(ctx, check, all, nil) })
}

// packCheck says how a pack is checked: by an option of git index-pack, and
// perhaps by [checkLinks].
type packCheck struct {
	option string
	links  bool
	have   []string
}

// copyPack has the guest pack the objects that a git command lists there, and admits them.
func (t *transfer) copyPack(ctx context.Context, check packCheck, command []string, stdin io.Reader) error {
	list := func(ids io.Writer) error { return t.gitInside(ctx, stdin, ids, command...) }
	packing, cancel := context.WithCancel(ctx)
	defer cancel()
	var refused error
	err := pipe(func(pack io.Writer) error {
		// With --local, what is borrowed from the host stays out.
		return pipe(list, func(ids io.Reader) error {
			return t.gitInside(packing, ids, pack, "pack-objects", "-q", "--local", "--stdout")
		})
	}, func(pack io.Reader) error {
		err := t.objects.acceptPack(packing, pack, check)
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
func (o *objectStore) acceptPack(ctx context.Context, stream io.Reader, check packCheck) error {
	const what = "the new git objects"
	bounded := &boundedReader{from: stream, most: o.bounds().packBytes, what: what}
	pack := bufio.NewReader(bounded)
	header, err := pack.Peek(12)
	if err != nil {
		return err
	}
	count := int64(binary.BigEndian.Uint32(header[8:]))
	if count == 0 {
		return nil
	}
	if most := o.bounds().packObjects; count > most {
		return &tooLarge{what, most, "objects"}
	}
	objects := o.Store().Objects()
	quarantine := filepath.Join(objects, "tmp_incoming")
	defer os.RemoveAll(quarantine)
	if err := errors.Join(os.RemoveAll(quarantine), os.MkdirAll(filepath.Join(quarantine, "pack"), 0o777)); err != nil {
		return err
	}
	runner := o.Repo.Quarantined(quarantine).Offline()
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
func (t *transfer) gitInside(ctx context.Context, stdin io.Reader, stdout io.Writer, args ...string) error {
	env := caller.Environ(t.config.Env).Filter(func(name string) bool { return !strings.HasPrefix(name, "GIT_") })
	env = append(append(env, git.OfflineEnv()...), "GIT_DIR="+t.Private, "GIT_WORK_TREE="+t.Private,
		"GIT_INDEX_FILE="+path.Join(t.Private, gitdir.MergedIndex), "LC_ALL=C")
	program := []string{"git", "-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=false"}
	result, err := wire.Run(ctx, t.config.Guest, wire.Command{
		Argv: slices.Concat(program, plainIndex, args), Dir: t.Private, Env: env, Stdin: stdin, Stdout: stdout,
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
	packObjects, packBytes int64
	lfsObjects, lfsBytes   int64
}

func (w *worktree) bounds() bounds {
	if w.config.bounds != nil {
		return *w.config.bounds
	}
	return bounds{packObjects: 4_000_000, packBytes: 4 << 30, lfsObjects: 100_000, lfsBytes: 16 << 30}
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
func (t *transfer) startSending(ctx context.Context) error {
	if err := os.RemoveAll(t.file("sent")); err != nil {
		return err
	}
	_, err := t.config.Guest.Files("/").Write(ctx, filepath.Join(t.Tree, ".git"), 0o644,
		strings.NewReader("gitdir: "+t.Private+"\n"))
	return err
}

// send makes objects, and all that they reach, available inside. A guest that
// borrows the repository's has them already. Any other gets a pack with its
// index, which needs no git there.
func (t *transfer) send(ctx context.Context, ids ...string) error {
	if !t.sends() {
		return nil
	}
	earlier := t.sent()
	inside := slices.Sorted(slices.Values(slices.Concat(earlier, git.Without(pool{t}.tips()...))))
	ids = slices.DeleteFunc(git.Distinct(ids...), func(id string) bool {
		_, there := slices.BinarySearch(inside, "^"+id)
		return there
	})
	if len(ids) == 0 {
		return nil
	}
	err := t.pack(ctx, slices.Concat(ids, inside), func(dir, name string) error { return t.sendPack(ctx, dir, name) })
	if err != nil {
		return err
	}
	record := git.Lines(append(earlier, git.Without(ids...)...))
	return atomicfile.Copy(t.file("sent"), record, atomicfile.Options{Perm: 0o600})
}

// pack packs what some revisions reach, and lends each pack that this takes to use.
func (t *transfer) pack(ctx context.Context, revisions []string, use func(dir, name string) error) error {
	// Git writes a pack among the objects, and can only rename it from there.
	dir, err := os.MkdirTemp(t.Store().Objects(), "tmp_send-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	var names string
	err = pipe(func(list io.Writer) error {
		return t.git().WithLines(revisions...).Stream(ctx, list, listObjects...)
	}, func(list io.Reader) (err error) {
		names, err = t.git().WithStdin(list).Line(ctx, "pack-objects",
			"-q", "--non-empty", "--delta-base-offset", filepath.Join(dir, "pack"))
		return err
	})
	for _, name := range strings.Fields(names) {
		err = errors.Join(err, use(dir, "pack-"+name))
	}
	return err
}

// sent returns the revisions that leave out all that the guest has been sent.
func (t *transfer) sent() []string {
	record, _ := os.ReadFile(t.file("sent"))
	return strings.Fields(string(record))
}

// sendPack marks the pack as kept, so that git gc inside cannot drop what the
// host believes to be there.
func (t *transfer) sendPack(ctx context.Context, dir, name string) error {
	files, marks := t.config.Guest.Files(t.Private), []string{".keep"}
	if t.Sources.Partial {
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
