package tool

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/gate"
	"github.com/berth/berth/internal/base/clip"
)

// MaxText is the size in bytes to which a result's text is cut. Clients drop
// or truncate results that are much larger.
const MaxText = 64 << 10

const maxSummary = 160

// Config is what a [Runner] works with. Every field is optional.
type Config struct {
	// Session is the id that each [Execution] has.
	Session  string
	Bindings Bindings
	// Authorize is the gate. By default it is the zero [gate.Policy], with
	// nobody to ask.
	Authorize func(context.Context, gate.Request) (*gate.Grant, error)
	// Middleware is listed from the outermost to the innermost.
	Middleware []Middleware
	// Dir is where resources get their directories; by default the system's
	// temporary directory.
	Dir string
	// Redact removes secrets from each result's text and each audit line.
	Redact func(context.Context, string) string
	// Audit is told once about every call, also one that was refused.
	Audit func(context.Context, Audit)
	// Logger gets the errors that a model may not read.
	Logger *slog.Logger
}

// Audit is the record of one call. It holds neither arguments nor output.
type Audit struct {
	Execution string
	// CallID is the model's tool-use id.
	CallID string
	Tool   string
	// Summary is the plan's, redacted and on one line.
	Summary string
	// Outcome is ok, failed, or the result's code.
	Outcome  string
	Duration time.Duration
}

// Runner holds one session's tools. It is safe for concurrent use.
type Runner struct {
	config Config
	tools  []*built

	life    context.Context
	end     context.CancelFunc
	running sync.RWMutex
}

// NewRunner builds the definitions. See [ErrMissingBinding] for the failures.
func NewRunner(config Config, definitions ...Definition) (*Runner, error) {
	if config.Authorize == nil {
		config.Authorize = func(ctx context.Context, r gate.Request) (*gate.Grant, error) {
			return gate.Policy{}.Authorize(ctx, r, nil)
		}
	}
	if config.Redact == nil {
		config.Redact = func(_ context.Context, text string) string { return text }
	}
	config.Logger = cmp.Or(config.Logger, slog.Default())
	config.Bindings.resources = &resources{parent: config.Dir, byKey: map[string]*resource{}}
	r := &Runner{config: config}
	r.life, r.end = context.WithCancel(context.Background())
	for _, d := range definitions {
		if err := r.add(d); err != nil {
			what := cmp.Or(strings.Join(d.names, ", "), "a definition")
			return nil, errors.Join(fault.New(fault.Invalid, "cannot build %s: %w", what, err), r.Close())
		}
	}
	return r, nil
}

func (r *Runner) add(d Definition) error {
	tools, err := d.build(r.config.Bindings)
	for _, t := range tools {
		if r.find(t.spec.Name) != nil {
			return fmt.Errorf("%w: there is already a tool called %s", ErrNames, t.spec.Name)
		}
		r.tools = append(r.tools, t)
	}
	return err
}

func (r *Runner) find(name string) *built {
	if i := slices.IndexFunc(r.tools, func(t *built) bool { return t.spec.Name == name }); i >= 0 {
		return r.tools[i]
	}
	return nil
}

// Specs describes the tools, in the order of their definitions.
func (r *Runner) Specs() []Spec {
	specs := make([]Spec, len(r.tools))
	for i, t := range r.tools {
		specs[i] = t.spec
		specs[i].Schema = slices.Clone(t.spec.Schema)
	}
	return specs
}

// Close cancels the calls under way, waits for them, and closes the resources.
// It is idempotent.
func (r *Runner) Close() error {
	r.end()
	r.running.Lock()
	r.running.Unlock() //nolint:staticcheck // taking the lock is the wait
	return r.config.Bindings.resources.close()
}

// Call makes one call. Every failure is a result, for the model to read.
func (r *Runner) Call(ctx context.Context, call Call) Result { return r.call(ctx, call, nil) }

func (r *Runner) call(ctx context.Context, call Call, own *turn) (result Result) {
	defer func() { result.ID = call.ID }()
	if len(call.ID) > api.MaxToolUseID || oneLine(call.ID, api.MaxToolUseID) != call.ID {
		return Failure(fault.New(fault.Invalid, "%.80q cannot be the id of a call; nothing was run", call.ID).
			WithHint("use up to %d bytes of printable text", api.MaxToolUseID))
	}
	// Only Close takes the lock for writing, so failing to get it means that.
	if !r.running.TryRLock() {
		return Failure(errClosed())
	}
	defer r.running.RUnlock()
	if r.life.Err() != nil {
		return Failure(errClosed())
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(r.life, cancel)()

	began := time.Now()
	audit := Audit{Execution: rand.Text(), CallID: call.ID, Tool: oneLine(call.Tool, 64), Outcome: "ok"}
	var noting sync.Mutex // middleware may retry a call, or hedge it
	handler := r.guard(func(ctx context.Context, call Call) (Result, error) {
		call.ID = audit.CallID // middleware cannot detach a call from its id
		return r.execute(ctx, call, own, func(e Execution) {
			noting.Lock()
			defer noting.Unlock()
			audit.Execution, audit.Summary = e.ID, e.Summary
		})
	})
	for _, wrap := range slices.Backward(r.config.Middleware) {
		inner := handler
		handler = r.guard(func(ctx context.Context, call Call) (Result, error) { return wrap(inner)(ctx, call), nil })
	}
	result = handler(ctx, call)
	result.Text = truncate(r.config.Redact(ctx, result.Text))

	if r.config.Audit != nil {
		noting.Lock()
		defer noting.Unlock()
		if result.IsError {
			audit.Outcome = cmp.Or(string(result.Code), "failed")
		}
		audit.Duration = time.Since(began)
		r.config.Audit(context.WithoutCancel(ctx), audit)
	}
	return result
}

// guard turns errors, panics and empty results into error results.
func (r *Runner) guard(handle func(context.Context, Call) (Result, error)) Handler {
	return func(ctx context.Context, call Call) (result Result) {
		fail := func(err error) {
			result = Failure(err)
			if result.Code == fault.Internal {
				why := r.config.Redact(ctx, err.Error())
				r.config.Logger.ErrorContext(ctx, "a tool failed", "tool", call.Tool, "error", why)
			}
		}
		defer func() {
			if cause := recover(); cause != nil {
				fail(fmt.Errorf("panic: %v\n%s", cause, debug.Stack()))
			}
		}()
		result, err := handle(ctx, call)
		if err == nil && result.Text == "" && len(result.Images) == 0 {
			err = errors.New("its result is empty")
		}
		if err != nil {
			fail(err)
		}
		return result
	}
}

func (r *Runner) execute(ctx context.Context, call Call, own *turn, prepared func(Execution)) (Result, error) {
	t := r.find(call.Tool)
	if t == nil {
		names := make([]string, len(r.tools))
		for i, t := range r.tools {
			names[i] = t.spec.Name
		}
		return Result{}, fault.New(fault.NotFound, "there is no tool %.64q", call.Tool).
			WithHint("the tools are %s", strings.Join(names, ", "))
	}
	e := Execution{ID: rand.Text(), Session: r.config.Session, CallID: call.ID, Tool: call.Tool}
	plan, digest, err := t.prepare(ctx, e, call.Arguments)
	if err != nil {
		return Result{}, err
	}
	requires := plan.Requires
	e.Summary = oneLine(r.config.Redact(ctx, plan.Summary), maxSummary)
	prepared(e)
	if err := own.await(ctx, requires); err != nil {
		return Result{}, err
	}

	e.Grant, err = r.config.Authorize(ctx, gate.Request{
		Execution: e.ID, Tool: e.Tool, Requirements: requires, Digest: digest,
	})
	if err != nil {
		return Result{}, err
	}
	if !e.Grant.Covers(e.ID, requires...) {
		return Result{}, fault.New(fault.Denied, "the gate gave no grant for this call, so nothing was run")
	}
	defer e.Grant.Revoke()
	for _, evidence := range call.Relies {
		if err := r.Recheck(ctx, evidence); err != nil {
			return Result{}, err
		}
	}
	if err := ctx.Err(); err != nil {
		return Result{}, err
	}
	result, err := plan.Run(context.WithValue(ctx, executionKey{}, e))
	if _, witness := t.Tool.(Witness); witness && t.from.evidence && result.Evidence != nil {
		result.Evidence = &api.Evidence{Tool: e.Tool, Token: result.Evidence.Token}
	} else {
		result.Evidence = nil
	}
	return result, err
}

// prepare takes a call from its arguments to a plan, and the digest of the plan's identity.
func (t *built) prepare(
	ctx context.Context, e Execution, arguments json.RawMessage,
) (_ Plan, digest string, err error) {
	arguments, err = t.schema.check(e.Tool, arguments)
	if err != nil {
		return Plan{}, "", err
	}
	plan, err := t.Prepare(context.WithValue(ctx, executionKey{}, e), arguments)
	if err != nil {
		return Plan{}, "", err
	}
	plan.Requires = slices.Clone(plan.Requires)
	sum := sha256.Sum256(arguments)
	if plan.Identity != "" {
		sum = sha256.Sum256([]byte(plan.Identity))
	}
	return plan, hex.EncodeToString(sum[:]), t.checkPlan(plan)
}

// checkPlan holds an evidence tool to the access that its definition allows.
func (t *built) checkPlan(plan Plan) error {
	if plan.Run == nil {
		return errors.New("its plan has nothing to run")
	}
	for _, r := range plan.Requires {
		if t.from.evidence && (r.Widens() || !slices.Contains(t.from.kinds, r.Kind)) {
			return fault.New(fault.Denied, "%s is read-only and cannot be given %s access to %.200q; nothing was run",
				t.spec.Name, r.Kind, r.Target)
		}
	}
	return nil
}

// Recheck fails with stale_read when what an evidence tool saw has changed.
func (r *Runner) Recheck(ctx context.Context, evidence api.Evidence) error {
	if t := r.find(evidence.Tool); t != nil && t.from.evidence {
		if witness, ok := t.Tool.(Witness); ok {
			return witness.Recheck(ctx, evidence.Token)
		}
	}
	return fault.New(fault.Invalid, "%.64q is not a tool that gives evidence", evidence.Tool)
}

// Failure returns the result that a model may see of an error.
func Failure(err error) Result {
	var known *fault.Error
	switch {
	case errors.As(err, &known) && known.Code != fault.Internal:
	case errors.Is(err, context.Canceled), errors.Is(err, context.DeadlineExceeded):
		known = fault.New(fault.Canceled, "the call was cancelled before it finished")
	default:
		known = fault.New(fault.Internal, "the tool failed for a reason of its own, which has been logged")
	}
	text := fmt.Sprintf("%s: %s\n%s", known.Code, known.Message, known.Hint)
	return Result{Text: strings.TrimSpace(text), IsError: true, Code: known.Code}
}

func truncate(text string) string {
	if len(text) > MaxText {
		head := clip.Head(text, MaxText-100)
		text = fmt.Sprintf("%s\n[%d more bytes were cut off; ask for a smaller part]", head, len(text)-len(head))
	}
	return strings.ToValidUTF8(text, "\uFFFD")
}

func oneLine(text string, most int) string {
	if len(text) > most {
		text = clip.Head(text, most) + "…"
	}
	return strings.Join(strings.FieldsFunc(text, func(r rune) bool {
		return unicode.IsSpace(r) || !unicode.IsGraphic(r)
	}), " ")
}
