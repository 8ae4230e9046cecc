package berth

import (
	"cmp"
	"context"
	"crypto/rand"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/gate"
	"github.com/berth/berth/internal/agent/delegate"
	"github.com/berth/berth/internal/agent/tools"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/base/explain"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/process"
	"github.com/berth/berth/internal/state/lease"
	"github.com/berth/berth/internal/state/record"
	"github.com/berth/berth/internal/workspace/live"
	"github.com/berth/berth/internal/workspace/look"
	"github.com/berth/berth/internal/workspace/news"
	"github.com/berth/berth/sdk"
	"github.com/berth/berth/tool"
)

// SessionOptions configure a [Session]. The zero value gives every built-in
// tool, under the operator's rules.
type SessionOptions = sdk.SessionOptionsOf[*Session]

// Session is one agent's use of a workspace: its tools, and what it has seen
// through them. It is safe for concurrent use, and carries on when the
// workspace is stopped and resumed.
type Session struct {
	workspace *Workspace
	options   SessionOptions
	runner    *tool.Runner
	kit       *tools.Kit
	children  *delegate.Controller
	// news has the changes that the agent has yet to be told of.
	news *news.Reader
	// closed ends the subscriptions to notices, and end closes it.
	closed chan struct{}
	end    func()
	// known has the secrets of its calls, for what is published between them.
	known knownSecrets
	// secretEnv has the values of the options' Env redacted, as secrets are.
	secretEnv bool
}

// OpenSession fails with not_ready unless the workspace is ready or the options
// insist. The context bounds the opening only.
func (w *Workspace) OpenSession(ctx context.Context, opts SessionOptions) (*Session, error) {
	return w.openSession(ctx, opts, delegate.Lineage{})
}

func (w *Workspace) openSession(ctx context.Context, opts SessionOptions, lineage delegate.Lineage) (*Session, error) {
	if err := checkSessionID(opts.ID); err != nil {
		return nil, err
	}
	rec, err := w.rt.manager.Records.Get(ctx, w.key)
	if err != nil {
		return nil, err
	}
	s := &Session{workspace: w, options: opts, closed: make(chan struct{})}
	s.end = sync.OnceFunc(func() { close(s.closed) })
	if err := s.admit(rec.View()); err != nil {
		return nil, err
	}
	dir, journal := filepath.Join(rec.Dir.Host(), "sessions"), ""
	if opts.ID != "" {
		journal = filepath.Join(dir, opts.ID+".seen")
		if opts.ReadOnly { // what it reads must not count as read by a namesake that can write
			journal = filepath.Join(dir, opts.ID+".read-only.seen")
		}
	}
	s.options.ID = cmp.Or(opts.ID, rand.Text())
	s.news = news.NewReader(s.ID(), journal)
	s.kit = tools.New(tools.Options{
		ReadOnly: opts.ReadOnly, Journal: journal, Patience: opts.Patience, Env: opts.Env,
		Secrets: s.envSecrets, Diff: w.Diff,
	})
	s.children, err = s.newController(lineage)
	if err != nil {
		return nil, err
	}
	bindings, builtin := s.kit.Bindings(), s.kit.Definitions()
	bindings.Activity = s
	if !opts.ReadOnly {
		bindings.Delegate, builtin = s.children, append(builtin, s.children.Definition())
	}
	custom := slices.DeleteFunc(slices.Clone(opts.Tools), func(d tool.Definition) bool {
		return opts.ReadOnly && !d.ReadOnly()
	})
	middleware := append(slices.Clip(opts.Middleware),
		tools.Notices(s.kit.News), tools.Notices(s.children.News), tools.Conflicts(s.conflicts),
		tools.Changes(s.changes), s.withApproval)
	s.runner, err = tool.NewRunner(tool.Config{
		Bindings: bindings, Dir: dir, Logger: w.rt.manager.Logger, Middleware: middleware,
		Session: s.ID(), Authorize: s.authorize, Redact: redact, Audit: s.audit,
	}, append(builtin, custom...)...)
	if err != nil {
		return nil, err
	}
	return s, nil
}

func checkSessionID(id string) error {
	if len(id) > 64 || strings.Trim(strings.ToLower(id), "abcdefghijklmnopqrstuvwxyz0123456789-_") != "" {
		return fault.New(fault.Invalid, "%.80q cannot name a session", id).
			WithHint("use up to 64 letters, digits, - and _")
	}
	return nil
}

// Tools describes the built-in tools that a session would have.
func (rt *Runtime) Tools(_ context.Context, req api.ToolsRequest) (api.ToolList, error) {
	builtin := tools.New(tools.Options{ReadOnly: req.ReadOnly}).Definitions()
	children := delegate.New(delegate.Parent{Manager: rt.manager})
	if !req.ReadOnly {
		builtin = append(builtin, children.Definition())
	}
	runner, err := tool.NewRunner(tool.Config{}, builtin...)
	if err != nil {
		return api.ToolList{}, err
	}
	return api.ToolList{Tools: children.Offer(runner.Specs())}, runner.Close()
}

// admit refuses a workspace that is not ready. One that is neither active nor
// stopped passes, because resuming it gives the better error.
func (s *Session) admit(w api.Workspace) error {
	if w.Ready || s.options.Insist || w.State != api.Active && w.State != api.Stopped {
		return nil
	}
	code, why := fault.NotReady, "its proof has not been finished"
	if w.Readiness != nil && w.Readiness.Outcome != api.OutcomeReady {
		why, _ = explain.Failure(*w.Readiness)
		if w.Readiness.Outcome == api.OutcomeDataSkew {
			code = fault.DataSkew
		}
	}
	return fault.New(code, "%s is not ready, so no tool was run: %s", w.Name, why).
		WithHint("see more:             berth ready %s\nor work in it anyway: add --insist to berth mcp or berth call",
			w.Name)
}

// ID is the one that the options gave, or a random one.
func (s *Session) ID() string { return s.options.ID }

// Tools describes the session's tools, for a model. Those that delegate are
// among them while there is an agent that the session could start.
func (s *Session) Tools() []api.Tool { return s.children.Offer(s.runner.Specs()) }

// Call makes one tool call. A call that the tool or the gate refuses is a
// result for the model; an error means that the workspace cannot be used.
func (s *Session) Call(ctx context.Context, call api.ToolCall) (api.ToolResult, error) {
	return enter(ctx, s, s.onlyLooks(call), func(ctx context.Context) (api.ToolResult, error) {
		return s.runner.Call(ctx, call), nil
	})
}

// Batch makes the calls of one model turn; see [tool.Runner.Batch].
func (s *Session) Batch(ctx context.Context, calls []api.ToolCall) ([]api.ToolResult, error) {
	return enter(ctx, s, s.onlyLooks(calls...), func(ctx context.Context) ([]api.ToolResult, error) {
		return s.runner.Batch(ctx, calls), nil
	})
}

// Recheck fails with stale_read when what an evidence tool saw has changed.
func (s *Session) Recheck(ctx context.Context, evidence api.Evidence) error {
	onlyLooks := s.onlyLooks(api.ToolCall{Tool: evidence.Tool})
	_, err := enter(ctx, s, onlyLooks, func(ctx context.Context) (struct{}, error) {
		return struct{}{}, s.runner.Recheck(ctx, evidence)
	})
	return err
}

// Close cancels the calls under way, closes the tools' resources and ends the
// session's children. Background processes belong to the workspace, and go on.
// It is idempotent.
func (s *Session) Close(context.Context) error {
	defer s.end()
	defer s.children.Close()
	return s.runner.Close()
}

// callState is what holds for the length of one call or batch.
type callState struct {
	record  record.Workspace
	log     func(context.Context, ...api.Event) error
	policy  gate.Policy
	secrets []string
}

type callStateKey struct{}

func stateOf(ctx context.Context) callState {
	v, _ := ctx.Value(callStateKey{}).(callState)
	return v
}

// within runs f with the live workspace, and resumes it if need be.
func within[T any](ctx context.Context, s *Session, f func(context.Context) (T, error)) (T, error) {
	return use(ctx, s.workspace, func(ws *live.Workspace) (none T, err error) {
		ctx, v, err := s.begin(ctx, ws.Config(), ws, callState{record: ws.Record(), log: ws.Lease.Log})
		if err != nil {
			return none, err
		}
		return f(tools.With(s.kit.Patient(ctx), ws, v.policy))
	})
}

// onlyLooks reports whether calls need no sandbox. Middleware could make
// anything of them.
func (s *Session) onlyLooks(calls ...api.ToolCall) bool {
	acts := func(call api.ToolCall) bool { return !tools.Looks(call.Tool) }
	return len(s.options.Middleware) == 0 && !slices.ContainsFunc(calls, acts)
}

// enter is [within], but starts no sandbox for calls that only look, unless the files are in it.
func enter[T any](ctx context.Context, s *Session, onlyLooks bool, f func(context.Context) (T, error)) (T, error) {
	if !onlyLooks {
		return within(ctx, s, f)
	}
	return withView(ctx, s.workspace, func(view *look.View) (none T, err error) {
		if view.Away() {
			return within(ctx, s, f)
		}
		// The operator's rules say what may be read, so these calls do need the settings.
		settings, err := s.workspace.rt.manager.Settings.Current()
		if err != nil {
			return none, err
		}
		ctx, v, err := s.begin(ctx, settings, view.Live, callState{record: view.Record, log: view.Log})
		if err != nil {
			return none, err
		}
		if view.Live != nil {
			return f(tools.With(ctx, view.Live, v.policy))
		}
		reader, err := view.Guest()
		if err != nil {
			return none, err
		}
		return f(tools.WithReader(ctx, reader, view.Processes, v.policy))
	})
}

// begin admits a call and puts its state into the context. If the workspace is not live, ws is nil.
func (s *Session) begin(
	ctx context.Context, settings config.Config, ws *live.Workspace, v callState,
) (_ context.Context, _ callState, err error) {
	if err := s.admit(v.record.View()); err != nil {
		return nil, v, err
	}
	v.policy, err = s.policy(settings, v.record)
	if err != nil {
		return nil, v, err
	}
	if ws != nil {
		v.secrets = ws.SecretValues(ctx)
	} else {
		v.secrets = caller.From(ctx).Secrets.Values(v.record.Secrets)
	}
	v.secrets = append(v.secrets, s.envSecrets()...)
	s.known.add(v.secrets)
	return context.WithValue(ctx, callStateKey{}, v), v, nil
}

func (s *Session) envSecrets() []string {
	if !s.secretEnv {
		return nil
	}
	return process.SecretValues(s.options.Env())
}

func (s *Session) policy(settings config.Config, rec record.Workspace) (gate.Policy, error) {
	rules, err := gate.ParseRules(settings.Rules.Deny, settings.Rules.Ask, settings.Rules.Allow)
	rules.Deny = append(rules.Deny, s.options.Rules.Deny...)
	rules.Ask = append(rules.Ask, s.options.Rules.Ask...)
	rules.Allow = append(rules.Allow, s.options.Rules.Allow...)
	places := gate.Places{
		Root: rec.RootInside(), Home: caller.Environ(rec.Env).Get("HOME"), Checkouts: map[string]string{},
	}
	// Paths are judged with their links resolved, so ~ has to be too.
	if home, err := filepath.EvalSymlinks(places.Home); err == nil && places.Home != "" {
		places.Home = home
	}
	for _, repo := range rec.Repos {
		places.Checkouts[repo.Path] = repo.Root
	}
	return gate.Policy{Profile: gate.Profile(settings.Profile), Rules: rules, Places: places}, err
}

// hidden returns globs for what the rules keep an agent from reading.
func (s *Session) hidden(ws *live.Workspace) ([]string, error) {
	policy, err := s.policy(ws.Config(), ws.Record())
	return policy.Places.Globs(gate.Read, policy.Rules.Deny), err
}

func redact(ctx context.Context, text string) string {
	if secrets := stateOf(ctx).secrets; len(secrets) > 0 {
		return process.Redact(text, secrets)
	}
	return text
}

func (s *Session) audit(ctx context.Context, a tool.Audit) {
	attrs := lease.CallAttrs(api.CallRef{Session: s.ID(), Execution: a.Execution, ToolUse: a.CallID})
	attrs["tool"], attrs["summary"], attrs["outcome"] = a.Tool, a.Summary, a.Outcome
	attrs["ms"] = strconv.FormatInt(a.Duration.Milliseconds(), 10)
	err := stateOf(ctx).log(ctx, api.Event{ID: a.Execution, Type: "tool.called", Attrs: attrs})
	if err != nil {
		s.workspace.rt.manager.Logger.Warn("could not log a tool call", "workspace", s.workspace.ID(), "error", err)
	}
}
