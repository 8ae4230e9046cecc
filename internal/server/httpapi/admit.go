package httpapi

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"net/http"
	"reflect"
	"strings"

	"github.com/berth/berth"
	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/protocol/httpwire"
	"github.com/berth/berth/internal/protocol/ops"
	"github.com/berth/berth/store"
)

// withCaller takes the variables that came with a request for the environment
// of the daemon's user. Those of a remote caller are only ever secrets, and the
// host's environment is the server's own.
func (x *exchange) withCaller(ctx context.Context) (context.Context, error) {
	sent, err := httpwire.DecodeEnv(x.request.Header.Get(httpwire.EnvHeader))
	switch {
	case x.Remote != nil:
		ctx = caller.With(ctx, caller.Caller{Env: x.Remote.Env, Secrets: caller.NewSecrets(sent), Token: x.caller.Name})
	case len(sent) > 0:
		ctx = berth.WithEnv(ctx, sent)
	}
	return ctx, err
}

// directory is the one that a caller may use for the one that it named.
func (x *exchange) directory(ctx context.Context, named string, fetch bool) (string, error) {
	if x.Remote == nil {
		return named, nil
	}
	return x.Remote.Repositories.Dir(ctx, x.caller.Tenant, named, fetch)
}

// admitRequest holds a remote caller's request to what the operator has allowed.
func (x *exchange) admitRequest(ctx context.Context, in any) error {
	if x.Remote == nil {
		return nil
	}
	var refusal error
	switch in := in.(type) {
	case *api.CreateRequest:
		refusal = cmp.Or(x.checkLevel(in.Sandbox), x.checkBranch(in.Branch))
		for _, start := range in.Starts {
			refusal = cmp.Or(refusal, x.checkBranch(start.Branch))
		}
	case *api.WarmRequest:
		refusal = x.checkLevel(in.Sandbox)
	case *api.ForgetRequest:
		in.Trees = true // nobody could reach one that was left here
	}
	if refusal != nil || x.op.Scope() != ops.OnRuntime {
		return refusal
	}
	create, creating := in.(*api.CreateRequest)
	if err := x.registered(ctx, reflect.ValueOf(in).Elem(), creating); err != nil {
		return err
	}
	if creating { // a repeat belongs to the workspace that the first made
		x.subject, _ = x.tenant.Find(ctx, create.Dir, create.Name)
		if x.subject != nil && x.forward(x.subject.ID()) {
			return errForwarded
		}
	}
	return nil
}

// checkLevel keeps callers from choosing a weaker sandbox than the server would.
func (x *exchange) checkLevel(level string) error {
	if level == "" || level == "namespaces" || level != "none" && x.caller.Role.Covers(ops.Operator) {
		return nil
	}
	return fault.New(fault.Denied, "this token may not ask the server for the sandbox level %q; nothing was made",
		level).WithHint("unset BERTH_SANDBOX")
}

// checkBranch keeps an agent's token off the repository's own branches. A
// workspace's commits move its branch, so working on one would be a merge.
func (x *exchange) checkBranch(branch string) error {
	if branch == "" || strings.HasPrefix(branch, "berth/") || x.caller.Role.Covers(ops.Operator) {
		return nil
	}
	return fault.New(fault.Denied, "this token may not make a workspace on the branch %.200q; nothing was made",
		branch).WithHint("name a branch that starts with berth/, and start from another with --from")
}

// registered replaces the directories that a request for the whole runtime
// names with registered ones. It goes by the fields' names, so that a new
// operation is covered without asking.
func (x *exchange) registered(ctx context.Context, request reflect.Value, fetch bool) error {
	var dirs []reflect.Value
	fields := httpwire.Fields(request.Type())
	if field, ok := fields["dir"]; ok {
		// An optional directory may stay empty. A required one would then
		// stand for the server's own.
		dir := request.FieldByIndex(field.Index)
		if !dir.IsZero() || !strings.Contains(field.Tag.Get("json"), ",omit") {
			dirs = append(dirs, dir)
		}
	}
	if field, ok := fields["repos"]; ok {
		for _, dir := range request.FieldByIndex(field.Index).Seq2() {
			dirs = append(dirs, dir)
		}
	}
	if field, ok := fields["starts"]; ok {
		for _, start := range request.FieldByIndex(field.Index).Seq2() {
			dirs = append(dirs, start.FieldByName("Repo"))
		}
	}
	for _, dir := range dirs {
		path, err := x.directory(ctx, dir.String(), fetch)
		if err != nil {
			return err
		}
		dir.SetString(path)
	}
	return nil
}

func (s *Server) inFleet() bool { return s.Remote != nil && s.Remote.Fleet.Address != "" }

// forward has the replica that owns a workspace answer, and reports whether it did.
func (x *exchange) forward(workspace string) bool {
	return x.inFleet() && x.askOwner(store.Key{Tenant: x.caller.Tenant, ID: workspace})
}

// proxy passes the HTTP request on as it came.
func (x *exchange) proxy(workspace store.Key) bool {
	request := *x.request
	if x.body != nil {
		request.Body = io.NopCloser(bytes.NewReader(x.body))
	}
	return x.answer.handOver(func(w http.ResponseWriter) bool { return x.Remote.Fleet.Forward(w, &request, workspace) })
}
