package carry

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/berth/berth/internal/git"
)

// stale returns the lock files of a tree that a plan's dependency directories
// were not installed from, with a note on each.
func stale(plan Plan, tree string) (unmet, notes []string) {
	for _, dir := range plan.Dependencies {
		locks := []string{"uv.lock", "poetry.lock", "pdm.lock", "Pipfile.lock", "requirements.txt"}
		if path.Base(dir) == nodeModules {
			locks = []string{"package-lock.json", "npm-shrinkwrap.json", "pnpm-lock.yaml", "yarn.lock", "bun.lock"}
		}
		for _, lock := range locks {
			name := path.Join(path.Dir(dir), lock)
			wanted := readBeneath(tree, name)
			if wanted == nil {
				continue
			}
			why := ""
			switch installed := readBeneath(plan.Root, path.Join(dir, ".package-lock.json")); {
			case installed != nil && lock == "package-lock.json":
				why = npmDifference(installed, wanted)
			case !sameText(wanted, readBeneath(plan.Root, name)):
				why = "your checkout has another version of it"
			case lock == "requirements.txt":
				why = pipDifference(plan.Root, dir, wanted)
			}
			if why != "" {
				unmet = append(unmet, name)
				notes = append(notes,
					fmt.Sprintf("the carried %s does not match the lock file %s (%s); install again in the workspace, "+
						"or let berth init write a set-up step", git.Quote(dir), git.Quote(name), why))
			}
		}
	}
	return unmet, notes
}

func sameText(a, b []byte) bool {
	return bytes.Equal(bytes.ReplaceAll(a, []byte("\r"), nil), bytes.ReplaceAll(b, []byte("\r"), nil))
}

// npmDifference compares npm's record of what it installed with a lock file.
func npmDifference(installed, wanted []byte) string {
	var has, wants struct {
		Packages map[string]struct {
			Version                          string
			Dev, Optional, DevOptional, Peer bool
		}
	}
	if json.Unmarshal(installed, &has) != nil ||
		json.Unmarshal(bytes.TrimPrefix(wanted, []byte("\ufeff")), &wants) != nil {
		return "one of them cannot be read"
	}
	for _, name := range slices.Sorted(maps.Keys(wants.Packages)) {
		want := wants.Packages[name]
		_, short, isInstalled := strings.Cut(name, nodeModules+"/")
		switch got, ok := has.Packages[name]; {
		case !isInstalled:
		case ok && got.Version != want.Version:
			return fmt.Sprintf("%s is %s, not %s", short, got.Version, want.Version)
		case !ok && !want.Optional && !want.DevOptional && !want.Peer:
			return short + " is missing"
		}
	}
	return ""
}

// pipDifference compares a virtualenv with the requirements that pin a version
// on every platform.
func pipDifference(root, venv string, requirements []byte) string {
	normal := strings.NewReplacer("-", "_", ".", "_")
	// 1.0 and 1.0.0 are one version.
	release := func(version string) string {
		for strings.HasSuffix(version, ".0") {
			version = strings.TrimSuffix(version, ".0")
		}
		return version
	}
	installed := map[string]string{}
	for _, dir := range sitePackages(root, venv, "*.dist-info") {
		name, version, _ := strings.Cut(strings.TrimSuffix(path.Base(dir), ".dist-info"), "-")
		installed[normal.Replace(strings.ToLower(name))], _, _ = strings.Cut(version, "+")
	}
	for line := range strings.Lines(strings.TrimPrefix(string(requirements), "\ufeff")) {
		line, _, _ = strings.Cut(line, "#")
		name, version, pinned := strings.Cut(line, "==")
		fields := strings.Fields(version)
		if !pinned || len(fields) == 0 || strings.ContainsAny(line, ";*,+") || strings.HasPrefix(version, "=") {
			continue
		}
		name, _, _ = strings.Cut(strings.TrimSpace(name), "[")
		if got, ok := installed[normal.Replace(strings.ToLower(name))]; !ok {
			return name + " is missing"
		} else if release(got) != release(fields[0]) {
			return fmt.Sprintf("%s is %s, not %s", name, got, fields[0])
		}
	}
	return ""
}

// Editable returns those of a plan's virtualenvs that have an editable install.
func Editable(plan Plan) (venvs []string) {
	for _, dir := range plan.Dependencies {
		editable := len(sitePackages(plan.Root, dir, "*.egg-link")) > 0
		for _, name := range sitePackages(plan.Root, dir, "*.dist-info/direct_url.json") {
			var origin struct {
				Dir struct{ Editable bool } `json:"dir_info"`
			}
			editable = editable || json.Unmarshal(readBeneath(plan.Root, name), &origin) == nil && origin.Dir.Editable
		}
		if editable {
			venvs = append(venvs, dir)
		}
	}
	return venvs
}

// sitePackages returns the paths, from the root, of what matches a pattern
// among a virtualenv's packages.
func sitePackages(root, venv, pattern string) []string {
	names, _ := fs.Glob(os.DirFS(path.Join(root, venv)), "lib/*/site-packages/"+pattern) // the patterns are well formed
	for i, name := range names {
		names[i] = path.Join(venv, name)
	}
	return names
}
