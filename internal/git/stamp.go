package git

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/base/stamp"
)

// RulesStamp changes with the configuration and the ignore rules that git has
// for a checkout in their usual places outside it. It starts no git, and is
// empty when one of them is too young to tell.
func (r Repo) RulesStamp(ctx context.Context) string {
	env := caller.Env(ctx)
	return stampFiles(
		filepath.Join(r.CommonDir, "config"), filepath.Join(r.GitDir, "config.worktree"),
		filepath.Join(r.CommonDir, "info", "exclude"), filepath.Join(r.CommonDir, "info", "attributes"),
		cmp.Or(env.Get("GIT_CONFIG_GLOBAL"), filepath.Join(env.Get("HOME"), ".gitconfig")),
		userFile(ctx, "config"), userFile(ctx, "ignore"), userFile(ctx, "attributes"),
	)
}

// StatusStamp is [Repo.RulesStamp] with HEAD and the index. It is also empty for
// a checkout with submodules, which have their own.
func (r Repo) StatusStamp(ctx context.Context) string {
	head := readLine(filepath.Join(r.GitDir, "HEAD"))
	rules, state := r.RulesStamp(ctx), stampFiles(filepath.Join(r.GitDir, "index"))
	if rules == "" || state == "" || r.reftable() || exists(filepath.Join(r.Root, ".gitmodules")) {
		return ""
	}
	tip := readLine(filepath.Join(r.CommonDir, strings.TrimPrefix(head, "ref: ")))
	if tip == "" && strings.HasPrefix(head, "ref: ") {
		tip = stampFiles(filepath.Join(r.CommonDir, "packed-refs"))
		if tip == "" {
			return ""
		}
	}
	return rules + state + head + tip
}

func stampFiles(paths ...string) string {
	var text strings.Builder
	for _, path := range paths {
		text.WriteString(path + "\n")
		if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() {
			if stamp.Young(info, time.Now()) {
				return ""
			}
			fmt.Fprintln(&text, stamp.Text(info))
		}
	}
	return text.String()
}
