package local

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/berth/berth/internal/base/subpath"
	"github.com/berth/berth/internal/guest/sandbox"
	"github.com/berth/berth/provider"
	"github.com/berth/berth/provider/internal/hostfs"
)

// checkoutMounts show each tree, read-only, at the path of its checkout, for all that
// names the checkout. The tree cannot be mounted right there, because the borrowed
// objects lie beneath that path. So it is mounted aside, and each entry is a link.
func (p *mountPlan) checkoutMounts(others []sandbox.Mount) (mounts []sandbox.Mount) {
	if p.visible(sandbox.ReadOnlyView) {
		return nil
	}
	var shown []provider.GitDir
	for _, dir := range p.spec.Git {
		view := sandbox.ReadOnlyView + dir.Tree
		nested := slices.ContainsFunc(shown, func(outer provider.GitDir) bool {
			return subpath.Within(outer.Tree, dir.Tree)
		})
		if !nested {
			overlaps := func(other provider.GitDir) bool {
				return subpath.Within(other.Checkout, dir.Checkout) || subpath.Within(dir.Checkout, other.Checkout)
			}
			if !p.vacant(dir) || slices.ContainsFunc(shown, overlaps) {
				continue
			}
			shown = append(shown, dir)
			mounts = append(mounts, sandbox.Mount{Kind: sandbox.ReadOnly, Target: view, Source: dir.Tree})
			mounts = append(mounts, entryLinks(dir, view, others)...)
		}
		if info, err := os.Lstat(filepath.Join(dir.Tree, ".git")); err == nil && !info.IsDir() {
			mounts = append(mounts, coverWith(filepath.Join(view, ".git"), hostfs.GitFile(dir.Private)))
		}
	}
	return mounts
}

// vacant reports whether the sandbox has no other use for the path of a checkout.
func (p *mountPlan) vacant(dir provider.GitDir) bool {
	return dir.Checkout != "" && hostfs.IsReal(dir.Checkout) && hostfs.IsReal(dir.Tree) && !p.visible(dir.Checkout) &&
		!slices.ContainsFunc([]string{p.home, dir.Tree, "/tmp", "/var/tmp"}, func(path string) bool {
			return subpath.Within(dir.Checkout, path)
		})
}

// entryLinks covers the tree's entries, and the checkout's folders and dot-files,
// which set-up may add to it later.
func entryLinks(dir provider.GitDir, view string, others []sandbox.Mount) (links []sandbox.Mount) {
	own, _ := os.ReadDir(dir.Tree)
	later, _ := os.ReadDir(dir.Checkout)
	later = slices.DeleteFunc(later, func(e os.DirEntry) bool { return !e.IsDir() && e.Name()[0] != '.' })
	taken := map[string]bool{".git": true}
	for _, m := range others {
		if rest, beneath := strings.CutPrefix(m.Target, dir.Checkout+"/"); beneath {
			first, _, _ := strings.Cut(rest, "/")
			taken[first] = true
		}
	}
	const most = 1000 // a sandbox decides how many its tree has
	for _, entry := range slices.Concat(later, own) {
		if name := entry.Name(); !taken[name] && len(links) < most {
			taken[name] = true
			links = append(links, sandbox.Mount{
				Kind: sandbox.Link, Target: filepath.Join(dir.Checkout, name), Source: filepath.Join(view, name),
			})
		}
	}
	return links
}
