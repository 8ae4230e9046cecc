package checkpoint

import (
	"context"
	"slices"

	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/tree/scan"
)

// A file that berth writes inside a cache is followed from then on, like one that
// git tracks. A checkpoint of its own names it and holds it as it was before. That
// one is never thinned, and speaks for the file in all earlier checkpoints.
const followedStep = "saved before an edit in a cache"

// follow starts to follow those of some paths that checkpoints would skip. The
// present has just been saved, as saved.
func (l *Log) follow(ctx context.Context, saved Checkpoint, paths []string) (Checkpoint, error) {
	h := header{Kind: api.CheckpointCreated, Step: followedStep}
	for _, path := range paths {
		if l.wouldSkip(path) && !slices.Contains(l.followed(), path) {
			h.Followed = append(h.Followed, []byte(path))
			l.following = append(l.following, path)
		}
	}
	if len(h.Followed) == 0 {
		return saved, nil
	}
	defer func() { l.following, l.tree.states = nil, nil }()
	l.tree.states = nil
	return l.take(ctx, h, taking{always: true, filesOnly: true, hold: paths})
}

// wouldSkip reports whether a path that is not held lies in a cache, or in a
// new folder that may be skipped as soon as it exists.
func (l *Log) wouldSkip(path string) bool {
	if l.present.at(path).Kind != scan.Absent {
		return false
	}
	isNew := l.present.at(scan.Parent(path)).Kind == scan.Absent
	for dir := scan.Parent(path); dir != ""; dir = scan.Parent(dir) {
		if l.present.at(dir).Skip == scan.Rebuildable || isNew && l.cacheOptions().MayBeCache(dir) {
			return true
		}
	}
	return false
}

func (l *Log) followed() []string { return append(followedIn(l.history), l.following...) }

func followedIn(history []header) (paths []string) {
	for _, h := range history {
		for _, path := range h.Followed {
			paths = append(paths, string(path))
		}
	}
	return paths
}

// withParents returns some paths and the directories above them.
func withParents(paths []string) map[string]bool {
	all := map[string]bool{}
	for _, path := range paths {
		for ; path != ""; path = scan.Parent(path) {
			all[path] = true
		}
	}
	return all
}

// addOriginals gives a target the first known version of each file that was not
// yet followed at the checkpoint with an index.
func (l *Log) addOriginals(ctx context.Context, target map[string]version, index int) error {
	wanted := func(path string) version {
		if v, ok := target[path]; ok {
			return v
		}
		return l.present.at(path)
	}
	inCache := func(path string) bool {
		for dir := scan.Parent(path); dir != ""; dir = scan.Parent(dir) {
			// A cache that the target lacks stays, and so must be left whole.
			stays := wanted(dir).Kind == scan.Absent && l.present.at(dir).Skip == scan.Rebuildable
			if stays || wanted(dir).Skip == scan.Rebuildable {
				return true
			}
		}
		return false
	}
	for i := index + 1; i < len(l.history); i++ {
		own := withParents(followedIn(l.history[i : i+1]))
		if len(own) == 0 {
			continue
		}
		changes, err := l.archive.step(ctx, l.history[i])
		if err != nil {
			return err
		}
		for _, c := range changes {
			if own[c.path] && wanted(c.path).Kind == scan.Absent && inCache(c.path) {
				target[c.path] = c.after
			}
		}
	}
	return nil
}
