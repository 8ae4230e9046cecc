package carry

import (
	"regexp"
	"strings"

	"github.com/berth/berth/internal/config/managers"
)

func inGitDir(dir string) bool { return strings.Contains(dir+"/", "/.git/") }

// credentialsIn returns what takes the user's logins out of a file in which a tool keeps
// them, and nil for any other file.
func credentialsIn(dir, base string, r *relocation) (strip func(string) string) {
	switch {
	case inGitDir(dir) && (base == "config" || base == "config.worktree"):
		return cloneWithoutLogins
	case r != nil && dir == r.dir && (base == "pip.conf" || base == ".modules.yaml"):
		// pip config --site writes the first, and pnpm notes the registries in the second.
		return managers.WithoutLogins
	}
	return nil
}

func cloneWithoutLogins(config string) string {
	const inURL, setting = `(https?://)[^/\s"]*@`, `^[ \t]*(?:extraheader|helper|\w*(?:token|pass|password))[ \t]*=.*$`
	return regexp.MustCompile(`(?im)`+inURL+`|`+setting).ReplaceAllString(config, "$1")
}
