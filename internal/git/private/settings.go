package private

import (
	"cmp"
	"context"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/tree/gitdir"
)

// The private copies of the user's global ignore rules and attributes.
const (
	globalExcludes   = gitdir.Scratch + "/excludes"
	globalAttributes = gitdir.Scratch + "/attributes"
)

// sources is what later syncs need to know of the host's configuration.
type sources struct {
	Excludes   string `json:"excludes,omitempty"`
	Attributes string `json:"attributes,omitempty"`
	// LFSDir is Git LFS's storage directory.
	LFSDir string `json:"large_files"`
	// LFSFilter means that Git LFS is set up, and LFSPushURL is where it
	// would send objects.
	LFSFilter  bool   `json:"large_filter,omitempty"`
	LFSPushURL string `json:"large_uploads,omitempty"`
	// Partial means that a remote has promised objects which may be missing.
	Partial bool `json:"partial,omitempty"`
	// Remotes are the addresses, by name, of those that the host can stand in for.
	Remotes map[string][]string `json:"remotes,omitempty"`
	// HooksPath is the user's core.hooksPath.
	HooksPath string `json:"hooks_path,omitempty"`
	// Relocated are the commands that name the checkout, made to name the tree.
	Relocated git.Entries `json:"relocated,omitempty"`
	// Keyed are the filters that the host runs for the sandbox, by name.
	Keyed map[string]keyedFilter `json:"keyed,omitempty"`
	// IndexHooks are the tree's files that git may run when it writes the index,
	// as of the configuration's Stamp.
	IndexHooks []string `json:"index_hooks,omitempty"`
	Stamp      string   `json:"rules_stamp,omitempty"`
}

// refreshSources follows the settings that say which programs git runs.
func (w *worktree) refreshSources(ctx context.Context) {
	if w.Sources.Stamp != "" && w.AsRepo().RulesStamp(ctx) == w.Sources.Stamp {
		return
	}
	if _, now, err := readSettings(ctx, w.Worktree); err == nil { // or else what was known stands
		was := &w.Sources
		was.Keyed = now.Keyed
		was.Stamp, was.IndexHooks, was.HooksPath, was.Relocated = now.Stamp, now.IndexHooks,
			now.HooksPath, now.Relocated
	}
}

type setting struct{ key, value string }

// allowList has, by section, the keys that are copied from the host. None holds a
// credential, apart from addresses, or makes git sign, prompt or reach for a
// file of the host's.
var allowList = map[string]string{
	"user":      "name email",
	"author":    "name email",
	"committer": "name email",
	"core": "autocrlf eol safecrlf checkroundtripencoding filemode symlinks ignorecase precomposeunicode " +
		"trustctime ignorestat whitespace quotepath abbrev commentchar sparsecheckout sparsecheckoutcone",
	"index":       "sparse",
	"sparse":      "expectfilesoutsideofpatterns",
	"extensions":  "partialclone",
	"init":        "defaultbranch",
	"status":      "showuntrackedfiles renames renamelimit relativepaths submodulesummary short branch showstash",
	"diff":        "renames renamelimit algorithm ignoresubmodules submodule",
	"merge":       "conflictstyle ff renames renormalize directoryrenames autostash",
	"merge.*":     "name driver recursive",
	"rebase":      "autosquash autostash updaterefs",
	"pull":        "rebase ff",
	"push":        "default autosetupremote",
	"remote.*":    "url pushurl fetch tagopt promisor partialclonefilter",
	"branch.*":    "remote merge rebase",
	"submodule":   "active",
	"submodule.*": "url active ignore branch",
	"filter.*":    "clean smudge process required",
	"hook.*":      "command event enabled",
	"lfs":         "pushurl fetchinclude fetchexclude",
}

func allowed(section, subsection, name string) bool {
	if subsection != "" {
		section += ".*"
	}
	return slices.Contains(strings.Fields(allowList[section]), name)
}

// readSettings returns the private directory's config file.
func readSettings(ctx context.Context, w git.Worktree) ([]byte, sources, error) {
	stamp := w.AsRepo().RulesStamp(ctx)
	entries, err := w.Repo.ConfigAt(ctx, w.Admin)
	if err != nil {
		return nil, sources{}, err
	}
	env := caller.Env(ctx)
	from := sources{LFSDir: filepath.Join(w.Repo.CommonDir, "lfs"), IndexHooks: entries.IndexHooks(), Stamp: stamp}
	from.HooksPath = hooksPath(entries, env)
	config := git.Config{}
	settings := []setting{
		// First, so that the object server is asked before the remote itself.
		{"include.path", serverConfig},
		{"user.name", cmp.Or(env.Get("GIT_AUTHOR_NAME"), "berth")},
		{"user.email", cmp.Or(env.Get("GIT_AUTHOR_EMAIL"), env.Get("EMAIL"), "berth@localhost")},
	}
	for key, value := range entries.All {
		section, subsection, name := git.SplitKey(key)
		switch {
		case key == "lfs.storage" && filepath.IsAbs(value):
			from.LFSDir = value
		case key == "lfs.storage":
			from.LFSDir = filepath.Join(w.Repo.CommonDir, value)
		case key == "extensions.partialclone",
			section == "remote" && name == "promisor" && (git.Config{key: value}).Bool(key):
			from.Partial = true
		}
		if name == "url" || name == "pushurl" || name == "remote" {
			value = git.WithoutCredentials(value)
		}
		config[key] = value
		if !allowed(section, subsection, name) || git.WithoutCredentials(subsection) != subsection {
			continue
		}
		settings = append(settings, setting{key, value})
		if moved := relocate(value, w); moved != value && namesCommand(key) {
			from.Relocated = append(from.Relocated, key+"\n"+moved)
		}
	}
	from.Remotes = servedRemotes(settings)
	if inTree(from.HooksPath) {
		settings = append(settings, setting{"core.hookspath", from.HooksPath})
	}
	// A relative path leads into the tree, which the host must not read on a
	// sandbox's behalf, so it is left to git inside.
	from.Excludes = config.UserFile(ctx, "core.excludesfile", "ignore")
	from.Attributes = config.UserFile(ctx, "core.attributesfile", "attributes")
	from.Keyed = keyedFilters(config)
	from.LFSFilter, from.LFSPushURL = config["filter.lfs.clean"] != "", lfsPushURL(config)
	return encodeSettings(append(settings, fixedSettings(w, env, from)...)), from, nil
}

// lfsPushURL follows Git LFS's rule for finding its server.
func lfsPushURL(config git.Config) string {
	remote := cmp.Or(config["remote.origin.pushurl"], config["remote.origin.url"])
	if strings.HasPrefix(remote, "http") {
		remote = strings.TrimSuffix(strings.TrimSuffix(remote, "/"), ".git") + ".git/info/lfs"
	}
	return cmp.Or(config["lfs.url"], remote)
}

// fixedSettings come last, and so win.
func fixedSettings(w git.Worktree, env caller.Environ, from sources) []setting {
	inside := func(source, copied string) string {
		if source != "" && !filepath.IsAbs(source) {
			return source
		}
		return path.Join(w.Private, copied)
	}
	settings := []setting{
		{"core.bare", "false"},
		{"core.logallrefupdates", "true"},
		{"core.excludesfile", inside(from.Excludes, globalExcludes)},
		{"core.attributesfile", inside(from.Attributes, globalAttributes)},
		{"commit.gpgsign", "false"},
		{"tag.gpgsign", "false"},
		{"gc.auto", "0"},
		{"maintenance.auto", "false"},
		{"core.repositoryformatversion", "0"},
	}
	if w.Repo.Format == "sha256" {
		settings[len(settings)-1].value = "1"
		settings = append(settings, setting{"extensions.objectformat", "sha256"})
	}
	for _, key := range []string{"author.name", "author.email", "committer.name", "committer.email"} {
		if value := env.Get("GIT_" + strings.ToUpper(strings.Replace(key, ".", "_", 1))); value != "" {
			settings = append(settings, setting{key, value})
		}
	}
	return settings
}

// encodeSettings keeps only the last value of a key that takes one, because
// git config refuses to set a key that has several.
func encodeSettings(settings []setting) []byte {
	last := map[string]int{}
	for i, s := range settings {
		last[s.key] = i
	}
	var entries git.Entries
	for i, s := range settings {
		section, _, name := git.SplitKey(s.key)
		list := section == "remote" || s.key == "submodule.active" || name == "merge" || name == "event"
		if list || last[s.key] == i {
			entries = append(entries, s.key+"\n"+s.value)
		}
	}
	return entries.Encode()
}
