package lifecycle

import (
	"os"
	"path/filepath"

	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/guest/sandbox"
	"github.com/berth/berth/internal/state/record"
	"github.com/berth/berth/internal/state/statedir"
)

// site returns where new trees go. They stay in the state directory if the
// operator chose that, by BERTH_HOME or by roots that admit nothing better.
func (m *Manager) site() statedir.Site {
	inState := statedir.Site(m.state)
	if m.userHome == "" {
		return inState
	}
	cfg, _ := m.settings.Current() // whoever needs valid settings has asked already
	planned := statedir.Site(filepath.Join(m.userHome, statedir.Folder))
	if sites := m.state.Sites(); len(sites) > 1 {
		planned = sites[1]
	}
	if cfg.Roots.AdmitTree(caller.Environ{"HOME=" + m.userHome}, planned.Trees()) != nil {
		return inState
	}
	site, err := m.state.SiteFor(m.userHome)
	if err != nil {
		m.log.Warn("new trees go to the state directory", "error", err)
	}
	return site
}

// newTree names a directory for the workspace of a name.
func (m *Manager) newTree(name string) record.Dir { return m.site().NewTree(name) }

// ownDirs are the directories of berth's that no sandbox may see.
func (m *Manager) ownDirs() []string {
	m.site() // a sandbox can hide only what exists when it starts
	dirs := []string{filepath.Dir(m.settings.File())}
	for _, site := range m.state.Sites() {
		dirs = append(dirs, string(site))
	}
	return dirs
}

// Trees is a directory that every workspace that berth has made, or will make,
// lies in.
func (m *Manager) Trees() string {
	root := m.site().Trees()
	for _, site := range m.state.Sites() {
		used, _ := os.ReadDir(site.Trees())
		for len(used) > 0 && !sandbox.Within(root, site.Trees()) {
			root = filepath.Dir(root)
		}
	}
	return root
}
