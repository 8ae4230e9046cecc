package private

import (
	"bytes"
	"context"
	"io"
	"slices"
	"strings"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/shellword"
	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/tree/index"
)

func advertiseFetch(w io.Writer, format string) error {
	return packets(w, "version 2\n", "ls-refs\n", "fetch=shallow filter\n", "object-format="+format+"\n", "")
}

// uploadPack answers a command of gitprotocol-v2(5).
func (r *remoteRequest) uploadPack(ctx context.Context, w io.Writer) error {
	var request bytes.Buffer
	lines, err := readLines(io.TeeReader(r.body, &request))
	switch {
	case err != nil || len(lines) == 0: // git sends an empty request before a large one
		return err
	case lines[0] == "command=ls-refs":
		return r.listRefs(ctx, w, lines)
	case lines[0] != "command=fetch":
		return errBadAnswer
	}
	if err := r.obtain(ctx, arguments(lines, "want ")); err != nil {
		return err
	}
	if r.sandbox.isolated() {
		return r.uploadShown(ctx, w, lines, request.Bytes())
	}
	return r.worktree.Repo.UploadPack(ctx, &request, w)
}

// uploadShown stands between an isolated sandbox and git, which gives any object by its id.
func (r *remoteRequest) uploadShown(ctx context.Context, w io.Writer, lines []string, request []byte) error {
	var offered []string
	for id := range r.offered.Range {
		offered = append(offered, id.(string))
	}
	// Git would send the parents of a commit that is said to be shallow.
	asked := append(arguments(lines, "want "), arguments(lines, "shallow ")...)
	if err := r.sandbox.checkShown(ctx, asked, offered...); err != nil {
		return err
	}
	// A thin pack would tell of the commits that the sandbox claims to have.
	for _, thin := range []string{"000ethin-pack\n", "000dthin-pack"} {
		request = bytes.ReplaceAll(request, []byte(thin), nil)
	}
	return r.worktree.Repo.UploadPack(ctx, bytes.NewReader(request), w)
}

func (r *remoteRequest) offer(ids []string) {
	for _, id := range ids {
		if r.sandbox.isolated() {
			r.offered.Store(id, nil)
		}
	}
}

func arguments(lines []string, prefix string) (values []string) {
	for _, line := range lines {
		if value, ok := strings.CutPrefix(line, prefix); ok {
			values = append(values, value)
		}
	}
	return values
}

// listRefs gives the remote's own refs if the host may ask for them, and otherwise
// those that it last fetched.
func (r *remoteRequest) listRefs(ctx context.Context, w io.Writer, lines []string) error {
	list, source := r.remotes.LastSeen, "checkout"
	if r.trusted {
		list, source = r.remotes.List, "remote"
	}
	refs, err := list(ctx, r.remote.Name)
	r.log(ctx, "git.fetched", map[string]string{"source": source, "what": "refs"}, err)
	if err != nil {
		return r.unreachable()
	}
	prefixes, peel, symrefs := arguments(lines, "ref-prefix "), slices.Contains(lines, "peel"),
		slices.Contains(lines, "symrefs")
	slices.Sort(prefixes)
	var answer, ids []string
	hidden := r.sandbox.hides()
	for _, ref := range refs {
		if hidden(ref.Name) || len(prefixes) > 0 && !startsWithOne(ref.Name, prefixes) {
			continue
		}
		line := ref.ID + " " + ref.Name
		if symrefs && ref.Target != "" {
			line += " symref-target:" + ref.Target
		}
		if peel && ref.Peeled != "" {
			line += " peeled:" + ref.Peeled
		}
		answer, ids = append(answer, line+"\n"), append(ids, ref.ID)
	}
	r.offer(ids)
	// Git inside does not ask for what it can borrow already.
	present, _, err := r.worktree.Repo.Plain().Present(ctx, ids)
	if err == nil {
		err = r.keep(ctx, present)
	}
	if err != nil {
		return err
	}
	return packets(w, append(answer, "")...)
}

func startsWithOne(name string, sorted []string) bool {
	for end := range len(name) + 1 {
		if _, found := slices.BinarySearch(sorted, name[:end]); found {
			return true
		}
	}
	return false
}

// obtain has the host fetch the objects that it lacks.
func (r *remoteRequest) obtain(ctx context.Context, wanted []string) error {
	repo := r.worktree.Repo.Plain()
	if slices.ContainsFunc(wanted, func(id string) bool { return !index.Format(repo.Format).ValidID(id) }) {
		return errBadAnswer
	}
	_, missing, err := repo.Present(ctx, wanted)
	if err != nil || len(missing) == 0 {
		return err
	}
	if !r.trusted {
		return fault.New(fault.NotFound, "your checkout has not fetched %s", missing[0])
	}
	err = r.remotes.Fetch(ctx, r.remote.Name, missing)
	r.log(ctx, "git.fetched", map[string]string{"source": "remote", "what": "objects"}, err)
	if err != nil {
		return r.unreachable()
	}
	present, _, err := repo.Present(ctx, missing)
	if err != nil {
		return err
	}
	r.offer(present)
	return r.keep(ctx, present)
}

func (r *remoteRequest) unreachable() error {
	return fault.New(fault.NotFound, "berth could not get that from %s", r.remote).
		WithHint("to see why, run outside the sandbox: git fetch %s", shellword.Quote(r.remote.String()))
}

// keep protects what git inside is about to borrow from the user's git gc.
func (r *remoteRequest) keep(ctx context.Context, ids []string) error {
	return r.exclusively(func(s *sandboxSide) error {
		refs, err := s.hostRefs(ctx)
		if err == nil {
			err = s.owns(ctx)
		}
		if err != nil {
			return err
		}
		return s.KeepShown(ctx, git.Distinct(append(tipsOf(refs), ids...)...))
	})
}
