package private

import (
	"bytes"
	"context"
	_ "embed" // for the script
	"fmt"
	"io"
	"maps"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/berth/berth/internal/base/shellword"
	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/tree/gitdir"
)

// Git inside reaches the user's remotes through the host. Each remote's vcs setting
// names a helper, which git finds as an alias, so its address stays the real one. The
// helper speaks git's HTTP protocol to a [remoteServer].
//
// A command can change the helper. So where the user's own git reads the private
// directory too, only [gitdir.InsideConfig] leads to it. Elsewhere the settings are in
// each remote's own section, so that git remote renames and removes them with it.

const (
	remoteHelper = gitdir.Scratch + "/remote"
	helperAlias  = "remote-berth"
)

//go:embed remote.sh
var remoteScript string

// servedRemotes picks from the copied settings the addresses of each remote that the
// helper can handle.
func servedRemotes(copied []setting) map[string][]string {
	remotes := map[string][]string{}
	for _, s := range copied {
		if section, remote, name := git.SplitKey(s.key); section == "remote" && (name == "url" || name == "pushurl") {
			remotes[remote] = append(remotes[remote], s.value)
		}
	}
	maps.DeleteFunc(remotes, func(_ string, addresses []string) bool {
		return slices.ContainsFunc(addresses, needsOwnHelper)
	})
	return remotes
}

// needsOwnHelper reports whether an address is of a kind that the helper cannot go to directly.
func needsOwnHelper(address string) bool {
	scheme, _, isURL := strings.Cut(address, "://")
	helper, _, _ := strings.Cut(address, "/")
	return strings.Contains(helper, "::") && !strings.Contains(helper, "[") ||
		isURL && !slices.Contains([]string{"http", "https", "ssh", "file"}, scheme)
}

func helperSettings(w git.Worktree, remotes map[string][]string) (settings []setting) {
	for _, remote := range slices.Sorted(maps.Keys(remotes)) {
		settings = append(settings, setting{"remote." + remote + ".vcs", "berth"})
		for _, address := range git.Distinct(remotes[remote]...) {
			settings = append(settings, setting{"remote." + remote + ".berth", url.PathEscape(remote) + " " + address})
		}
	}
	return append(settings,
		setting{"alias." + helperAlias, "!sh " + shellword.Quote(path.Join(w.Private, remoteHelper))},
		setting{"protocol.berth.allow", "always"},
		// A fetch would look for refs beside the borrowed objects, and complain that it may not.
		setting{"core.alternaterefscommand", "true"})
}

// installHelper writes the helper for the present server and, once, the settings.
func (s *sandboxSide) installHelper(ctx context.Context) error {
	const largestConfig = 1 << 20
	files := s.config.Guest.Files(s.Private)
	// The empty header drops any that were meant for the remote itself.
	http := "'http." + s.remotes.address
	settings := fmt.Sprintf("%[1]s.proxy=' %[1]s.extraheader=' %[1]s.extraheader=Berth-Token: %[2]s' %[3]s",
		http, s.remotes.token, "'protocol.http.allow=always'")
	script := fmt.Sprintf("server=%s\nsettings=%s\n%s", s.remotes.address, shellword.Quote(settings), remoteScript)
	if _, err := files.Write(ctx, remoteHelper, 0o600, strings.NewReader(script)); err != nil || s.config.SharedView {
		return err
	}
	_, file, err := files.Open(ctx, "config", 0)
	if err != nil {
		return err
	}
	defer file.Close()
	config, err := io.ReadAll(io.LimitReader(file, largestConfig))
	if err != nil || len(config) == largestConfig || bytes.Contains(config, []byte(helperAlias)) {
		return err
	}
	remotes := maps.Clone(s.Sources.Remotes)
	maps.DeleteFunc(remotes, func(name string, _ []string) bool {
		header, _, _ := bytes.Cut(encodeSettings([]setting{{"remote." + name + ".url", ""}}), []byte("\n"))
		return !bytes.Contains(config, header) // it has been removed inside, or added outside
	})
	config = slices.Concat(config, []byte("\n"), encodeSettings(helperSettings(s.Worktree, remotes)))
	_, err = files.Write(ctx, "config", 0o644, bytes.NewReader(config))
	return err
}
