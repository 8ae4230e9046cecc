package git

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
)

func isLFS(command string) bool { return strings.HasPrefix(command, "git-lfs ") }

// guardingLFS keeps Git LFS, if it is installed, from writing the repository's
// configuration, as it does on its first run and when a server wants a login.
func (r Runner) guardingLFS(config Config) Runner {
	r.copyConfig = isLFS(config["filter.lfs.process"]) || isLFS(config["filter.lfs.clean"])
	return r
}

// streamWithConfigCopy points GIT_CONFIG, which only git config obeys, at a copy
// of the effective configuration. Git LFS reads its settings from there, and its
// git config --local fails, which it passes over.
func (r Runner) streamWithConfigCopy(ctx context.Context, stdout io.Writer, args []string) error {
	r.copyConfig = false
	entries, err := r.WithStdin(nil).Fields(ctx, "config", "-z", "--list")
	if err != nil {
		return err
	}
	var text strings.Builder
	escape := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`).Replace
	for _, entry := range entries {
		key, value := splitEntry(entry)
		first, last := strings.IndexByte(key, '.'), strings.LastIndexByte(key, '.')
		if first < 0 || key[:first] == "include" || key[:first] == "includeif" {
			continue // what they include is listed too
		}
		section := key[:first]
		if first < last {
			section += ` "` + escape(key[first+1:last]) + `"`
		}
		fmt.Fprintf(&text, "[%s]\n%s = \"%s\"\n", section, key[last+1:], escape(value))
	}
	side, err := newScratch("")
	if err != nil {
		return err
	}
	defer side.remove()
	file := filepath.Join(side.dir, "config")
	if err := os.WriteFile(file, []byte(text.String()), 0o600); err != nil {
		return err
	}
	return r.WithEnv("GIT_CONFIG="+file).Stream(ctx, stdout, args...)
}
