package delegate

import (
	"cmp"
	"context"
	"net"
	"net/url"
	"slices"
	"strings"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/gate"
	"github.com/berth/berth/internal/agent/delegate/acp"
	"github.com/berth/berth/internal/agent/tools"
	"github.com/berth/berth/internal/base/shellword"
	"github.com/berth/berth/tool"
)

const maxActionPaths = 1000

// requires is what the parent must be allowed, to start a child. A program can
// read and write without asking, as a command can, so it counts as all three. A
// supplied agent has only its session's tools, each of which meets the gate.
func (e entry) requires(root string) []gate.Requirement {
	if len(e.command) == 0 {
		return nil
	}
	needs := []gate.Requirement{
		{Kind: gate.Command, Target: shellLine(e.command), Dir: root}, {Kind: gate.Read, Target: root},
	}
	if e.Isolation == tool.Shared {
		needs = append(needs, gate.Requirement{Kind: gate.Write, Target: root})
	}
	return needs
}

func (e entry) same(other entry) bool {
	return e.AgentChoice == other.AgentChoice && e.instructions == other.instructions && e.profile == other.profile &&
		slices.Equal(e.command, other.command)
}

func shellLine(argv []string) string {
	words := make([]string, len(argv))
	for i, arg := range argv {
		// Only a NUL cannot be quoted, and no program can be given one.
		words[i] = shellword.Quote(strings.ReplaceAll(arg, "\x00", ""))
	}
	return strings.Join(words, " ")
}

// permit takes a program's request for permission through its session's gate.
// The parent is told of a refusal, and so of any question that it left open.
func (ch *child) permit(ctx context.Context, a acp.Action) bool {
	if a.Kind == acp.Harmless {
		return true
	}
	err := ch.session.Permit(ctx, a.Title, func(ctx context.Context) ([]gate.Requirement, error) {
		return ch.needs(ctx, a)
	})
	if err != nil && ctx.Err() == nil {
		ch.note("it was refused %.200q: %.1500s", a.Title, strings.ReplaceAll(tool.Failure(err).Text, "\n", "; "))
	}
	return err == nil
}

func (ch *child) needs(ctx context.Context, a acp.Action) (needs []gate.Requirement, err error) {
	v, err := tools.ViewOf(ctx)
	if err != nil {
		return nil, err
	}
	command := func(line string) []gate.Requirement {
		return []gate.Requirement{{Kind: gate.Command, Target: line, Dir: v.Root()}}
	}
	switch {
	case a.Kind == acp.SwitchesMode:
		return nil, fault.New(fault.Denied, "an agent keeps the mode that it was started in")
	case a.Kind == acp.Writes && ch.entry.Isolation == tool.ReadOnly:
		return nil, fault.New(fault.Denied, "it is read-only")
	case len(a.Paths) > maxActionPaths:
		return nil, fault.New(fault.Limit, "it names more than %d paths", maxActionPaths)
	case a.Kind == acp.Runs && (a.Line != "" || len(a.Argv) > 0):
		return command(cmp.Or(a.Line, shellLine(a.Argv))), nil
	case a.Kind == acp.Fetches:
		return fetchNeeds(v.Policy, a.URL), nil
	case a.Kind == acp.Reads, a.Kind == acp.Writes:
		kind, names := gate.Read, a.Paths
		if a.Kind == acp.Writes {
			kind = gate.Write
		}
		if len(names) == 0 {
			names = []string{"."}
		}
		for _, name := range names {
			more, err := v.Needs(ctx, kind, name)
			if err != nil {
				return nil, err
			}
			needs = append(needs, more...)
		}
		return needs, nil
	}
	// An action of an unknown kind is judged as a command that is not known in advance.
	return command("$UNKNOWN_TOOL " + shellLine([]string{a.Title})), nil
}

// fetchNeeds requires a host only if it is denied, and so never asks. No answer
// here could open a host: the proxy decides that, when the agent connects.
func fetchNeeds(policy gate.Policy, address string) []gate.Requirement {
	u, err := url.Parse(address)
	if err != nil || u.Hostname() == "" {
		return nil
	}
	port := "443"
	if u.Scheme == "http" {
		port = "80"
	}
	r := gate.Requirement{
		Kind: gate.Network, Target: net.JoinHostPort(strings.ToLower(u.Hostname()), cmp.Or(u.Port(), port)),
	}
	if policy.Judge(r).Effect != gate.Deny {
		return nil
	}
	return []gate.Requirement{r}
}
