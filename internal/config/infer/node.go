package infer

import (
	"encoding/json"
	"path"
	"strings"

	"sigs.k8s.io/yaml"
)

// packageJSON is as much of a package.json as a draft depends on.
type packageJSON struct {
	Scripts map[string]json.RawMessage
	// Workspaces is a list of globs, or an object that has one under packages.
	Workspaces json.RawMessage
}

func (p project) packageJSON() (manifest packageJSON, err error) {
	err = json.Unmarshal([]byte(p.text(path.Join(p.dir, "package.json"))), &manifest)
	return manifest, err
}

func (p project) hasScript(name string) bool {
	manifest, _ := p.packageJSON() // add has checked the file
	// npm init writes a test script that only fails.
	return manifest.Scripts[name] != nil && !strings.Contains(string(manifest.Scripts[name]), "no test specified")
}

// members returns globs for the packages of a monorepo, from the top of the checkout.
func (p project) members() (globs []string) {
	if p.member == "" {
		return nil
	}
	// What cannot be read declares no members, and the package manager will say why.
	var declared struct{ Packages []string }
	manifest, _ := p.packageJSON()
	if json.Unmarshal(manifest.Workspaces, &declared.Packages) != nil {
		_ = json.Unmarshal(manifest.Workspaces, &declared)
	}
	_ = yaml.Unmarshal([]byte(p.text(path.Join(p.dir, "pnpm-workspace.yaml"))), &declared)
	for _, glob := range declared.Packages {
		glob = path.Clean(glob)
		if glob != "." && glob[0] != '!' && len(p.matching(glob+"/"+p.member)) > 0 {
			add(&globs, path.Join(literal(p.dir), glob))
		}
	}
	return globs
}
