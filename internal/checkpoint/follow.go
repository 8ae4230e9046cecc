package checkpoint

import (
	"context"
	"slices"

	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/tree/scan"
)

// A file that berth writes inside a cache is followed from then on, like one that
// git tracks. An extra checkpoint names it and holds it as it was before the write.
// That one is never thinned: a restore to any earlier checkpoint uses its version.
const followedStep = "saved before an edit in a cache"

// follow starts to follow those of some paths that checkpoints would skip. The
// present has just been saved, as saved.
func (s *saver) follow(ctx context.Context, saved Checkpoint, paths []string) (Checkpoint, error) {
	h := header{Kind: api.CheckpointCreated, Step: followedStep}
	for _, path := range paths {
		if s.history.wouldSkip(path) && !slices.Contains(s.history.followed(), path) {
			h.Followed = append(h.Followed, []byte(path))
			s.history.following = append(s.history.following, path)
		}
	}
	if len(h.Followed) == 0 {
		return saved, nil
	}
	defer func() { s.history.following, s.tree.states = nil, nil }()
	s.tree.states = nil
	return s.take(ctx, h, takeOptions{always: true, filesOnly: true, hold: paths})
}

// wouldSkip reports whether a path that is not held lies in a cache, or in a
// new folder that may be skipped as soon as it exists.
func (hs *history) wouldSkip(path string) bool {
	if hs.present.at(path).Kind != scan.Absent {
		return false
	}
	isNew := hs.present.at(scan.Parent(path)).Kind == scan.Absent
	for dir := scan.Parent(path); dir != ""; dir = scan.Parent(dir) {
		if hs.present.at(dir).Skip == scan.Rebuildable || isNew && hs.config.cacheOptions().MayBeCache(dir) {
			return true
		}
	}
	return false
}

func (hs *history) followed() (paths []string) {
	for _, h := range hs.headers {
		paths = append(paths, convert[string](h.Followed)...)
	}
	return append(paths, hs.following...)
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
func (hs *history) addOriginals(ctx context.Context, target map[string]version, index int) error {
	wanted := overlay(target, hs.present.at)
	inCache := func(path string) bool {
		for dir := scan.Parent(path); dir != ""; dir = scan.Parent(dir) {
			// A cache that the target lacks stays, and so must be left whole.
			stays := wanted(dir).Kind == scan.Absent && hs.present.at(dir).Skip == scan.Rebuildable
			if stays || wanted(dir).Skip == scan.Rebuildable {
				return true
			}
		}
		return false
	}
	for _, h := range hs.headers[index+1:] {
		own := withParents(convert[string](h.Followed))
		if len(own) == 0 {
			continue
		}
		changes, err := hs.archive.step(ctx, h)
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
