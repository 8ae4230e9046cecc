package sandbox

import (
	"os"
	"path/filepath"
	"strings"
)

// Credentials are the paths in a home directory that stay hidden even when a
// directory above them is on PATH or is shared.
const Credentials = `.ssh .gnupg .aws .azure .kube .docker .netrc .git-credentials .npmrc .pypirc .password-store
	.config/gh .config/gcloud .config/git/credentials .cargo/credentials .cargo/credentials.toml .local/share/keyrings`

// Follow resolves a path of the host and adds the links on the way to links. It
// refuses a link that is writable, since a sandbox could have made that one.
func Follow(path string, writable func(path string) bool, links map[string]string) (actual string, ok bool) {
	const mostLinks = 40
	if !filepath.IsAbs(path) {
		return "", false
	}
	actual = "/"
	rest := strings.Split(path, "/")
	for hops := 0; len(rest) > 0; {
		next := filepath.Join(actual, rest[0])
		rest = rest[1:]
		info, err := os.Lstat(next)
		if err != nil {
			return "", false
		}
		if info.Mode()&os.ModeSymlink == 0 {
			actual = next
			continue
		}
		target, err := os.Readlink(next)
		hops++
		if err != nil || hops > mostLinks || writable(next) {
			return "", false
		}
		links[next] = target
		rest = append(strings.Split(target, "/"), rest...)
		if filepath.IsAbs(target) {
			actual = "/"
		}
	}
	return actual, true
}
