package infer

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/config/managers"
)

// Basis is what a draft was drawn from, so that it need not be drawn again for each
// workspace. Its JSON names are a stored format.
type Basis struct {
	// Paths are files and directories, from the top of the checkout unless they are
	// absolute. Git's index is one, so a commit has the files looked at again.
	Paths []string `json:"paths"`
	Stamp string   `json:"stamp"`
	// Answers are those of the tools, which are slow to ask. They hold while the user's
	// settings have the digest Settings.
	Answers  map[string][]string `json:"answers,omitempty"`
	Settings string              `json:"settings"`
}

// Holds reports whether those files, the names in those directories and the user's
// registries are as they were.
func (b Basis) Holds(root string, env caller.Environ) bool {
	return b.Stamp == b.stamp(root) && b.Settings == digest(managers.Read(env))
}

func digest(s managers.Settings) string {
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Append(nil, s.Registries, s.Env, len(s.Credentials))))
}

func (b Basis) stamp(root string) string {
	sum := sha256.New()
	for _, name := range b.Paths {
		path := name
		if !filepath.IsAbs(name) {
			path = filepath.Join(root, name)
		}
		info, err := os.Stat(path)
		switch {
		case err != nil:
			fmt.Fprintf(sum, "%q\n", name)
		case info.IsDir():
			entries, _ := os.ReadDir(path) // what cannot be listed has no project
			for _, entry := range entries {
				fmt.Fprintf(sum, "%q %q\n", name, entry.Name())
			}
		default:
			fmt.Fprintf(sum, "%q %d %d\n", name, info.Size(), info.ModTime().UnixNano())
		}
	}
	return fmt.Sprintf("%x", sum.Sum(nil))
}

// watch adds a path of the checkout to the draft's basis.
func (d *drafter) watch(name string) {
	if at, found := slices.BinarySearch(d.Basis.Paths, name); !found {
		d.Basis.Paths = slices.Insert(d.Basis.Paths, at, name)
	}
}
