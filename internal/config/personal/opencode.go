package personal

import (
	"errors"
	"path/filepath"
	"strings"
)

const (
	opencodeDir = "~/.config/opencode/"
	// opencodePackages has the plug-ins that it has installed from npm.
	opencodePackages = "~/.cache/opencode/packages"
)

func (p *planner) opencode() error {
	for _, name := range []string{"config.json", "opencode.json", "opencode.jsonc"} {
		d := p.settings(opencodeDir + name)
		p.servers(d, at(d.root, "mcp"))
		for _, provider := range at(d.root, "provider") {
			p.headers(d, text(at(provider, "options")["baseURL"]), at(provider, "options", "headers"))
		}
		for _, plugin := range list(d.root["plugin"]) {
			if withOptions := list(plugin); len(withOptions) > 0 {
				plugin = withOptions[0]
			}
			// Any plug-in can refuse a tool call.
			if err := p.opencodePlugin(d, text(plugin)); err != nil && !p.skips(text(plugin)) {
				return p.guard(d, "plug-in", text(plugin)).refuse(err)
			}
			d.guarded = true
		}
		if err := p.opencodeFiles(d); err != nil {
			return unreadable(err)
		}
	}
	for name, file := range p.plan.Files {
		file.Restore = file.Restore || strings.HasPrefix(name, ".config/opencode/plugin")
	}
	return nil
}

func (p *planner) opencodePlugin(d *document, plugin string) error {
	path := p.besides(d, strings.TrimPrefix(plugin, "file://"))
	if info, _ := stat(path); info != nil && !info.IsDir() {
		return p.bring(d, path, false, true)
	} else if info != nil {
		return p.copyIfThere(path)
	}
	for _, name := range []string{plugin, plugin + "@latest"} {
		path = filepath.Join(p.outside(opencodePackages), name)
		if p.lists(opencodePackages) && filepath.IsLocal(name) && exists(path) {
			return p.copyFolder(path, filepath.Join(".cache/opencode/packages", name), false)
		}
	}
	return errors.New("it is not installed; run opencode once outside berth")
}

// besides resolves a path that a document has.
func (p *planner) besides(d *document, path string) string {
	if path = p.expandHome(path); filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(filepath.Dir(d.source), path)
}

// opencodeFiles copies the instructions that a document names. opencode does not start without
// a file whose text a setting takes in, so one that may be a credential is replaced.
func (p *planner) opencodeFiles(d *document) (err error) {
	for _, name := range list(d.root["instructions"]) {
		if path := p.expandHome(text(name)); filepath.Ext(path) == ".md" {
			err = errors.Join(err, p.copyIfThere(path))
		}
	}
	var visit func(table object)
	visit = func(table object) {
		for key, value := range table {
			visit(at(value))
			for _, match := range reference().FindAllStringSubmatch(text(value), -1) {
				switch path := p.besides(d, match[5]); {
				case match[5] == "":
				case (key == "prompt" || key == "template") && !isCredentialFile(path):
					err = errors.Join(err, p.copyIfThere(path))
				default:
					delete(table, key)
					p.withheld = append(p.withheld, key)
				}
			}
		}
	}
	visit(d.root)
	return err
}
