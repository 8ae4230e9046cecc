package git

import (
	"context"
	"io"
	"maps"
	"slices"
	"strings"
)

// RemoteRef is a ref under the name that a remote has for it.
type RemoteRef struct {
	Name, ID string
	// Target is the ref that a symbolic one points to, and Peeled what a tag does.
	Target, Peeled string
}

// List asks a remote for its refs, with the caller's credentials.
func (r Remotes) List(ctx context.Context, remote string) ([]RemoteRef, error) {
	out, err := r.git.Line(ctx, "ls-remote", "--symref", "--", remote)
	return parseRemoteRefs(out), err
}

// ListForPush is [Remotes.List] for some branches, at the address that git pushes to.
func (r Remotes) ListForPush(ctx context.Context, remote string, branches []string) ([]RemoteRef, error) {
	address, err := r.git.Line(ctx, "remote", "get-url", "--push", "--", remote)
	if err != nil {
		return nil, err
	}
	fetched, err := r.git.Line(ctx, "remote", "get-url", "--", remote)
	if err != nil {
		return nil, err
	}
	if address == fetched {
		address = remote // which has settings of its own, such as a proxy
	}
	out, err := r.git.Line(ctx, "ls-remote", "--heads", "--", address)
	other := func(ref RemoteRef) bool {
		return !slices.Contains(branches, strings.TrimPrefix(ref.Name, branchPrefix))
	}
	return slices.DeleteFunc(parseRemoteRefs(out), other), err
}

func parseRemoteRefs(out string) (refs []RemoteRef) {
	targets := map[string]string{}
	for line := range strings.SplitSeq(out, "\n") {
		value, name, _ := strings.Cut(line, "\t")
		target, symbolic := strings.CutPrefix(value, "ref: ")
		switch {
		case symbolic:
			targets[name] = target
		case !isHex(value):
		case len(refs) > 0 && name == refs[len(refs)-1].Name+"^{}":
			refs[len(refs)-1].Peeled = value
		default:
			refs = append(refs, RemoteRef{Name: name, ID: value, Target: targets[name]})
		}
	}
	return refs
}

// LastSeen returns a remote's refs as the repository last fetched them. Git does not
// record where a tag came from, so it has all of the repository's.
func (r Remotes) LastSeen(ctx context.Context, remote string) ([]RemoteRef, error) {
	const format = "--format=%(refname) %(objectname) %(symref) %(*objectname)"
	out, err := r.repo.Shared().Offline().
		Line(ctx, "for-each-ref", format, "refs/remotes", "refs/heads", "refs/tags", "refs/notes")
	refspecs, seen := r.refspecs(remote), map[string]RemoteRef{}
	for line := range strings.SplitSeq(out, "\n") {
		f := strings.Split(line, " ")
		if len(f) != 4 {
			continue
		}
		ref := RemoteRef{Name: sourceOf(refspecs, f[0]), ID: f[1], Peeled: f[3]}
		switch {
		case f[0] == "refs/remotes/"+remote+"/HEAD":
			ref.Name, ref.Target = "HEAD", sourceOf(refspecs, f[2])
		case f[2] != "":
			continue
		case ref.Name == "" && strings.HasPrefix(f[0], "refs/tags/"):
			ref.Name = f[0]
		// A bare clone has the remote's branches as its own.
		case len(refspecs) == 0 && r.repo.Root == "" && strings.HasPrefix(f[0], branchPrefix):
			ref.Name = f[0]
		}
		if ref.Name != "" {
			seen[ref.Name] = ref
		}
	}
	byName := func(a, b RemoteRef) int { return strings.Compare(a.Name, b.Name) }
	return slices.SortedFunc(maps.Values(seen), byName), err
}

func (r Remotes) refspecs(remote string) (refspecs []string) {
	for key, value := range r.entries.All {
		if key == "remote."+remote+".fetch" {
			refspecs = append(refspecs, value)
		}
	}
	return refspecs
}

// sourceOf returns the remote's name for a local ref, or "". Of several refspecs that
// lead to it, the most specific counts.
func sourceOf(refspecs []string, local string) (source string) {
	best := -1
	for _, refspec := range refspecs {
		from, to, _ := strings.Cut(strings.TrimPrefix(refspec, "+"), ":")
		prefix, suffix, pattern := strings.Cut(to, "*")
		rest, starts := strings.CutPrefix(local, prefix)
		matched, ends := strings.CutSuffix(rest, suffix)
		if to == "" || to != local && (!pattern || !starts || !ends) || len(to) <= best {
			continue
		}
		best, source = len(to), strings.Replace(from, "*", matched, 1)
		if !strings.HasPrefix(source, "refs/") {
			source = branchPrefix + source
		}
	}
	return source
}

// Fetch gets objects from a remote, with the caller's credentials. The only refs that
// it writes are remote-tracking ones, whatever the remote's refspecs say. Those tell
// signing which commits are not the workspace's.
func (r Remotes) Fetch(ctx context.Context, remote string, ids []string) error {
	fetch := func(refspecs []string) error {
		return r.git.WithLines(refspecs...).Run(ctx, "fetch", "-q", "--no-tags", "--no-prune", "--no-prune-tags",
			"--no-write-fetch-head", "--recurse-submodules=no", "--refmap=", "--stdin", "--", remote)
	}
	var tracking, excluded []string
	for _, refspec := range r.refspecs(remote) {
		if _, to, _ := strings.Cut(refspec, ":"); strings.HasPrefix(to, "refs/remotes/") {
			tracking = append(tracking, refspec)
		} else if strings.HasPrefix(refspec, "^") {
			excluded = append(excluded, refspec)
		}
	}
	if len(tracking) > 0 {
		_ = fetch(append(tracking, excluded...)) // a stale or locked ref must not keep the objects away
	}
	_, missing, err := r.repo.Present(ctx, ids)
	if err != nil || len(missing) == 0 {
		return err
	}
	return fetch(missing)
}

// Present returns those of some objects that the repository has and a ref can name,
// which are commits and tags, and those that it lacks.
func (r Repo) Present(ctx context.Context, ids []string) (tips, missing []string, _ error) {
	if len(ids) == 0 {
		return nil, nil, nil
	}
	out, err := r.Shared().Offline().
		WithLines(ids...).Line(ctx, "cat-file", "--batch-check=%(objectname) %(objecttype)")
	for line := range strings.SplitSeq(out, "\n") {
		switch id, kind, _ := strings.Cut(line, " "); kind {
		case "commit", "tag":
			tips = append(tips, id)
		case "missing":
			missing = append(missing, id)
		}
	}
	return tips, missing, err
}

// UploadPack answers a fetch command of gitprotocol-v2(5) from the repository's own
// objects. It reaches no remote.
func (r Repo) UploadPack(ctx context.Context, request io.Reader, answer io.Writer) error {
	git := r.Plain().Shared().Offline().WithEnv("GIT_PROTOCOL=version=2").WithStdin(request).
		withConfig("uploadpack.allowFilter", "true").withConfig("uploadpack.allowRefInWant", "false").
		withConfig("safe.directory", r.CommonDir)
	return git.Stream(ctx, answer, "upload-pack", "--stateless-rpc", r.CommonDir)
}
