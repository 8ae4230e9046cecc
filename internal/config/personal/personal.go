// Package personal works out what a sandbox needs so that an agent finds the user's own
// set-up there: settings, commands, sub-agents, skills, plug-ins, MCP servers, the scripts
// that these name, and the user's trust in the folder.
//
// Only the user's own files choose what is read on the host. Credentials become
// placeholders or are left out. A guard, which is a hook that can refuse an action,
// either comes along whole or makes [Prepare] fail.
package personal

import (
	"context"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/config/profile"
)

// Request describes one start of an agent.
type Request struct {
	Profile profile.Profile
	Caller  caller.Caller
	Sandbox Sandbox
	// Home is the sandbox's, Root the workspace's, and Dir is where the agent starts.
	Home, Root, Dir string
	Trees           []Tree
	Argv            []string
	// Variables are those that the agent gets, as it gets them.
	Variables caller.Environ
	// NetworkVariables name those that lead to the proxy and its roots.
	NetworkVariables []string
	// Keys are values that stay in the files, because the caller conceals them.
	Keys []string
	// HostTools says that the host's binaries can run in the sandbox.
	HostTools bool
	// Confined is false where berth has no sandbox. Nests says that the agent can start
	// one of its own.
	Confined, Nests bool
	// Child is set for an agent that another one has started.
	Child *Child
}

// Child is an agent that is driven through ACP.
type Child struct {
	// Mode is the one that was chosen for its session, if any.
	Mode string
	// ReadOnly says that berth keeps it from writing to the workspace.
	ReadOnly bool
}

// Tree is a repository's worktree, and the user's checkout that it was made from.
type Tree struct{ Path, Checkout string }

// Sandbox is what [Prepare] asks of the place where the agent will run.
type Sandbox interface {
	// Has reports whether a command there finds a program by name, or can read a path.
	Has(program string) bool
	// Read returns a file there, or nil. Its content is untrusted.
	Read(path string) []byte
	// Reaches reports whether the agent may connect to a URL.
	Reaches(address string) bool
	// Variable returns what a secret's variable is to hold, unless it has to be left out.
	Variable(name, value string) (inside string, ok bool)
	// Header returns a placeholder that works in one header of requests to a URL.
	Header(address, header, value string) (placeholder string, ok bool)
}

// Plan is what to do before the agent starts.
type Plan struct {
	// Files go into the sandbox's home, by their name in it.
	Files map[string]*File
	Argv  []string
	Env   []string
	// Guards are to be tried once the files are there.
	Guards []Guard
	// ReadOnly asks that the workspace be kept from the agent's writes, as its own
	// sandbox would have done.
	ReadOnly bool
	// ReplacesMode says that Env gives a child a mode, which stands for the chosen one.
	ReplacesMode bool
	Notes        []string
}

// File is a file or a link for the sandbox's home.
type File struct {
	Mode fs.FileMode
	// Link is a link's target.
	Link string
	// Version changes when the content does.
	Version string
	// Setting is its name in the profile, if it is a file that the profile lists.
	Setting string
	// Restore undoes what was changed inside. Otherwise a copy stays until Version changes.
	Restore bool
	// State says that it is the agent's own, and stays when no plan has it any more.
	State bool
	// Content may be slow, and is not set for a link.
	Content func() ([]byte, error)
}

// planner holds the state of one [Prepare].
type planner struct {
	Request
	ctx  context.Context
	plan Plan
	// home is the user's.
	home string
	// moved maps paths of the host to where they are inside.
	moved map[string]string
	// shared are paths in the user's home that the sandbox sees where they are.
	shared map[string]bool
	// documents are written out last, when all that has moved is known.
	documents map[string]*document
	// examined maps each script that has been looked at to what it lacks inside.
	examined map[string]error
	// withheld lists the credentials that were left out, and dropped the MCP servers.
	withheld, dropped []string
	size              int64
	// trusted is the user's trust in all of the checkouts.
	trusted bool
}

// Prepare changes nothing, but asks for placeholders, and runs the user's helper for an API key.
func Prepare(ctx context.Context, req Request) (Plan, error) {
	p := newPlanner(ctx, req)
	for _, tree := range req.Trees {
		if tree.Checkout != p.home {
			p.move(tree.Checkout, tree.Path)
		}
	}
	if err := p.readSettings(); err != nil {
		return Plan{}, err
	}
	steps := map[string]func() error{
		profile.Claude: p.claude, profile.Codex: p.codex, profile.Gemini: p.gemini, profile.Opencode: p.opencode,
	}
	if step := steps[req.Profile.Name]; step != nil {
		if err := step(); err != nil {
			return Plan{}, err
		}
	}
	for name, d := range p.documents {
		content, err := p.render(d)
		if err != nil {
			return Plan{}, err
		}
		file := fixed(content)
		file.Setting, file.Restore = d.setting, d.guarded
		p.plan.Files[name] = file
	}
	if len(p.withheld) > 0 {
		slices.Sort(p.withheld)
		p.note("left out of your settings as credentials: %s; to use one through a placeholder, "+
			"give it hosts under [secrets.NAME] in config.toml", strings.Join(slices.Compact(p.withheld), ", "))
	}
	return p.plan, nil
}

func newPlanner(ctx context.Context, req Request) *planner {
	return &planner{
		Request: req, ctx: ctx, home: profile.Outside(req.Caller.Env, "~/"),
		plan:  Plan{Files: map[string]*File{}, Argv: slices.Clone(req.Argv)},
		moved: map[string]string{}, shared: map[string]bool{},
		documents: map[string]*document{}, examined: map[string]error{},
	}
}

// readSettings takes what the profile lists, but for the files that only one agent's
// step knows how to take apart.
func (p *planner) readSettings() error {
	for _, setting := range p.Profile.Settings {
		source, name := p.outside(setting), profile.Inside(setting)
		if source == "" || slices.Contains([]string{claudeState, claudePlugins, codexPlugins, geminiTrust,
			geminiSaved, geminiEnv, opencodePackages}, setting) {
			continue
		}
		info, err := stat(source)
		switch {
		case err != nil:
			return unreadable(err)
		case info == nil:
		case info.IsDir():
			err = p.copyFolder(source, name, true)
		case slices.Contains(documents, setting):
			err = p.readDocument(setting)
		default:
			err = p.copySetting(setting, info)
		}
		if err != nil {
			return unreadable(err)
		}
	}
	return nil
}

// documents are the settings that berth understands.
var documents = []string{
	claudeSettings, codexSettings, codexHooks, geminiSettings,
	opencodeDir + "opencode.json", opencodeDir + "opencode.jsonc", opencodeDir + "config.json",
}

func (p *planner) outside(setting string) string { return profile.Outside(p.Caller.Env, setting) }

func (p *planner) lists(setting string) bool {
	return slices.Contains(p.Profile.Settings, setting) && p.outside(setting) != ""
}

// settings returns the copy of one of the [documents], which is empty if there is none.
func (p *planner) settings(setting string) *document {
	if d := p.documents[profile.Inside(setting)]; d != nil {
		return d
	}
	return &document{root: object{}}
}

// ownProgram is false for a wrapper or an adapter, whose flags are not the agent's.
func (p *planner) ownProgram() bool {
	return len(p.Argv) > 0 && profile.Of(p.Argv[0]) == p.Profile.Name
}

// takeFlag removes a flag from the command line wherever it is, and returns its values.
func (p *planner) takeFlag(names ...string) (values []string) {
	kept := p.plan.Argv[:1:1]
	for rest := p.plan.Argv[1:]; len(rest) > 0; rest = rest[1:] {
		name, value, joined := strings.Cut(rest[0], "=")
		switch {
		case rest[0] == "--":
			kept, rest = append(kept, rest...), rest[len(rest)-1:]
		case !slices.Contains(names, name) || !joined && len(rest) == 1:
			kept = append(kept, rest[0])
		case joined:
			values = append(values, value)
		default:
			values, rest = append(values, rest[1]), rest[1:]
		}
	}
	p.plan.Argv = kept
	return values
}

func (p *planner) addFlag(flag string) { p.plan.Argv = slices.Insert(p.plan.Argv, 1, flag) }

// trust gives each tree, and the root if they agree, what the user has decided for its
// checkout. The zero value is no decision.
func trust[T comparable](p *planner, of func(checkout string) T) map[string]T {
	var none T
	decided := map[string]T{}
	for i, tree := range p.Trees {
		decided[tree.Path] = of(tree.Checkout)
		if i == 0 {
			decided[p.Root] = decided[tree.Path]
		} else if decided[p.Root] != decided[tree.Path] {
			decided[p.Root] = none
		}
	}
	maps.DeleteFunc(decided, func(_ string, decision T) bool { return decision == none })
	return decided
}

func (p *planner) note(format string, args ...any) {
	if note := fmt.Sprintf(format, args...); !slices.Contains(p.plan.Notes, note) {
		p.plan.Notes = append(p.plan.Notes, note)
	}
}

// inside returns the path of a name in the sandbox's home.
func (p *planner) inside(name string) string { return filepath.Join(p.Home, name) }
