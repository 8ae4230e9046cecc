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
	// Paths are files and directories of the checkout.
	Paths []string `json:"paths"`
	Stamp string   `json:"stamp"`
}

// Holds reports whether those files, the names in those directories and the user's
// registries are as they were.
func (b Basis) Holds(root string, env caller.Environ) bool {
	return b.Stamp == b.stamp(root, managers.Read(env))
}

func (b Basis) stamp(root string, settings managers.Settings) string {
	sum := sha256.New()
	fmt.Fprintln(sum, settings.Registries, settings.Env, len(settings.Credentials))
	for _, name := range b.Paths {
		path := filepath.Join(root, name)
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
