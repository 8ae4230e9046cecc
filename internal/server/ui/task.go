package ui

import (
	"cmp"
	"context"
	"net/http"
	"regexp"
	"strconv"
	"strings"

	"github.com/berth/berth/api"
	"github.com/berth/berth/client"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/base/clip"
	"github.com/berth/berth/internal/base/explain"
	"github.com/berth/berth/internal/base/shellword"
	"github.com/berth/berth/internal/config/profile"
	"github.com/berth/berth/internal/protocol/httpwire"
)

// mostPrompt keeps a prompt within what the kernel allows one argument.
const mostPrompt = 64 << 10

type taskChoices struct {
	// Dir is the repository in which berth ui was started, if it was in one.
	Dir    string   `json:"dir"`
	Agents []string `json:"agents"`
}

func (o operations) taskChoices(r *http.Request) (taskChoices, error) {
	choices := taskChoices{Agents: profile.Names()}
	if _, err := o.Trust(r.Context(), api.TrustRequest{Dir: o.dir}); err == nil {
		choices.Dir = o.dir
	}
	return choices, nil
}

// task asks for what berth run --detach does.
type task struct {
	Dir string `json:"dir"`
	// Name is by default made from the prompt.
	Name string `json:"name"`
	// Agent is a command line, quoted as for a shell.
	Agent  string `json:"agent"`
	Prompt string `json:"prompt"`
	// Confirm and Infer answer the questions of an earlier try, with exactly what was shown.
	Confirm *api.Profile      `json:"confirm"`
	Infer   *api.TrustRequest `json:"infer"`
}

// taskOutcome has one field set: a question for the user, or the workspace whose agent runs.
type taskOutcome struct {
	Profile   *api.Profile `json:"profile,omitempty"`
	Inferred  *api.Trust   `json:"inferred,omitempty"`
	Workspace string       `json:"workspace,omitempty"`
}

// taskName is sent once the name is settled, so that another try goes on in that workspace.
type taskName struct {
	Name string `json:"name"`
}

// startTask goes on if the page is closed meanwhile.
func (o operations) startTask(r *http.Request, t task, page *httpwire.Socket) (taskOutcome, error) {
	ctx := r.Context()
	argv, err := t.argv()
	if err != nil {
		return taskOutcome{}, err
	}
	if question, err := o.taskQuestion(ctx, t, argv[0]); err != nil || question != (taskOutcome{}) {
		return question, err
	}
	if t.Name == "" {
		t.Name, err = o.freeName(ctx, t.Dir, nameFor(t.Prompt))
		if err != nil {
			return taskOutcome{}, err
		}
	}
	ws, err := o.workspaceFor(ctx, t)
	if err != nil {
		return taskOutcome{}, err
	}
	_ = page.Send(taskName{t.Name})
	if err := explain.NotReady(ws.Seen()); err != nil {
		return taskOutcome{}, err
	}
	caller.Status(ctx, "starting %s", argv[0])
	_, err = ws.StartAgent(ctx, api.RunRequest{ExecRequest: api.ExecRequest{Argv: argv, Env: terminalEnv()}})
	return taskOutcome{Workspace: ws.ID()}, err
}

func (t task) argv() ([]string, error) {
	argv, err := shellword.Split(t.Agent)
	switch {
	case err != nil:
		return nil, fault.New(fault.Invalid, "the agent's command line cannot be read: %w", err)
	case len(argv) == 0 || argv[0] == "":
		return nil, fault.New(fault.Invalid, "there is no agent to run").WithHint("name its program, such as claude")
	case t.Dir == "":
		return nil, fault.New(fault.Invalid, "the task has no repository").WithHint("give the path of its checkout")
	case len(t.Prompt) > mostPrompt:
		return nil, fault.New(fault.Limit, "the prompt has %d bytes, and at most %d fit", len(t.Prompt), mostPrompt).
			WithHint("put it in a file of the repository, and name that")
	case strings.ContainsRune(t.Prompt, 0):
		return nil, fault.New(fault.Invalid, "the prompt has a zero byte, which no argument can hold")
	}
	return profile.WithPrompt(argv, strings.TrimSpace(t.Prompt)), nil
}

// taskQuestion records the task's answers, and returns the next question that berth run would ask.
func (o operations) taskQuestion(ctx context.Context, t task, program string) (none taskOutcome, _ error) {
	trust := api.TrustRequest{Dir: t.Dir}
	if t.Infer != nil {
		trust.Infer, trust.Grant = t.Infer.Infer, t.Infer.Grant
	}
	standing, err := o.Trust(ctx, trust)
	if err == nil && t.Confirm != nil {
		err = o.ConfirmProfile(ctx, *t.Confirm)
	}
	if err != nil {
		return none, err
	}
	p, err := o.Profile(ctx, api.ProfileRequest{Name: profile.Of(program)})
	if err == nil && !p.Confirmed {
		return taskOutcome{Profile: &p}, nil
	} else if err != nil && !fault.Is(err, fault.NotFound) {
		return none, err
	}
	if standing.Inference != api.InferenceUnanswered {
		return none, nil
	}
	proposed, err := o.Trust(ctx, api.TrustRequest{Dir: t.Dir, Infer: api.InferencePropose})
	if err != nil {
		caller.Note(ctx, "no contract was inferred: %v", err)
		return none, nil
	}
	return taskOutcome{Inferred: &proposed}, nil
}

// nameFor joins the first words of a prompt.
func nameFor(prompt string) string {
	const mostWords, mostBytes = 4, 32
	words := regexp.MustCompile(`[a-z0-9]+`).FindAllString(strings.ToLower(prompt), mostWords)
	return cmp.Or(strings.TrimSuffix(clip.Head(strings.Join(words, "-"), mostBytes), "-"), "task")
}

// freeName numbers a name that a workspace has, also one that was removed.
func (o operations) freeName(ctx context.Context, dir, stem string) (string, error) {
	for n, name := 2, stem; ; n, name = n+1, stem+"-"+strconv.Itoa(n) {
		_, err := o.Find(ctx, dir, name)
		if fault.Is(err, fault.NotFound) {
			return name, nil
		} else if err != nil {
			return "", err
		}
	}
}

// workspaceFor makes the task's workspace, or takes the one of that name if no agent is at work there.
func (o operations) workspaceFor(ctx context.Context, t task) (*client.Workspace, error) {
	ws, err := o.Find(ctx, t.Dir, t.Name)
	if fault.Is(err, fault.NotFound) ||
		err == nil && (ws.Seen().State == api.Closed || ws.Seen().State == api.Provisioning) {
		return o.createFor(ctx, t)
	} else if err != nil {
		return nil, err
	}
	if agent := ws.Seen().Agent; agent != nil && agent.State != api.AgentExited {
		return nil, fault.New(fault.Busy, "%s runs in %s already; nothing was started", agent.Program, t.Name).
			WithHint("choose another name, or leave it empty")
	}
	if !ws.Seen().Ready { // it may have been repaired since
		if _, err := ws.Ready(ctx, api.ReadyRequest{}); err != nil {
			return nil, err
		}
		_, err = ws.Info(ctx)
	}
	return ws, err
}

func (o operations) createFor(ctx context.Context, t task) (*client.Workspace, error) {
	caller.Status(ctx, "making %s", t.Name)
	level := strings.TrimSpace(caller.Env(ctx).Get("BERTH_SANDBOX"))
	ws, err := o.Create(ctx, api.CreateRequest{Dir: t.Dir, Name: t.Name, Sandbox: level})
	if err != nil {
		return nil, err
	}
	for _, note := range ws.Seen().Notes {
		caller.Note(ctx, "%s", note)
	}
	if withheld := explain.Access(ws.Seen().Withheld); withheld != "" {
		caller.Note(ctx, "the contract asks for what has not been granted (%s); see berth trust", withheld)
	}
	return ws, nil
}
