package httpapi

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"net/http"
	"reflect"
	"slices"
	"strings"

	"github.com/berth/berth"
	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/base/giturl"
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
	case *api.URLRequest:
		refusal = x.Remote.checkPreviews()
	case *api.WarmRequest:
		refusal = x.checkLevel(in.Sandbox)
	case *api.JoinRequest:
		refusal = x.checkTyping(ctx, in.Handle)
	case *api.InputRequest:
		refusal = x.checkTyping(ctx, in.Handle)
	case *api.ForgetRequest:
		in.Trees = true // nobody could reach one that was left here
	}
	refusal = cmp.Or(refusal, x.checkCreator(ctx))
	if refusal != nil || x.op.Scope() != ops.OnRuntime {
		return refusal
	}
	create, creating := in.(*api.CreateRequest)
	if creating && (create.Empty || create.URL != "") { // the library refuses any other directory
		create.Dir = urlOrNowhere(create.URL)
	} else if err := x.registered(ctx, reflect.ValueOf(in).Elem(), creating); err != nil {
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

// checkCreator keeps an agent's token from ending or widening what another has made.
func (x *exchange) checkCreator(ctx context.Context) error {
	own := []string{ops.RemoveWorkspace.ID, ops.ReviveWorkspace.ID, ops.SetTTL.ID, ops.SetHosts.ID}
	if !slices.Contains(own, x.op.ID) || x.caller.Role.Covers(ops.Operator) {
		return nil
	}
	w, err := x.subject.Info(ctx)
	if err != nil || w.Creator == x.caller.Name {
		return err
	}
	return fault.New(fault.Denied, "%s needs the operator role, because the token %s did not make %s; nothing was done",
		x.op.ID, x.caller.Name, w.Name).WithHint("use the token that made it, or ask the server's operator")
}

// takesURL reports whether the library will take text for the URL that some of the
// tenant's workspaces were made from, and so open no path of the caller's.
func (x *exchange) takesURL(text string) bool {
	takers := []string{ops.ListWorkspaces.ID, ops.MergeQueue.ID, ops.Trust.ID, ops.AllowInRepository.ID}
	_, err := giturl.Parse(text)
	return err == nil && slices.Contains(takers, x.op.ID)
}

// urlOrNowhere returns a git URL as it is, and for any other text a directory that is in
// no repository. A caller's own path must never be opened.
func urlOrNowhere(text string) string {
	if _, err := giturl.Parse(text); err != nil {
		return "/"
	}
	return text
}

// find looks a name up for the caller. A workspace that is empty or from a URL needs
// no registered repository.
func (x *exchange) find(ctx context.Context, named, name string) (*berth.Workspace, error) {
	dir, unregistered := x.directory(ctx, named, false)
	if unregistered == nil {
		return x.tenant.Find(ctx, dir, name)
	}
	if !fault.Is(unregistered, fault.NotFound) || name == "" {
		return nil, unregistered
	}
	w, err := x.tenant.Find(ctx, urlOrNowhere(named), name)
	if err == nil || fault.Is(err, fault.Exists) {
		return w, err
	}
	refusal := fault.From(unregistered)
	return nil, fault.New(fault.NotFound, "no workspace %.80q is empty or from a URL, and %w", name, refusal).
		WithHint("%s", refusal.Hint)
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
		// An optional directory may stay empty. A required one, as that of a new
		// workspace, would then stand for the server's own.
		dir := request.FieldByIndex(field.Index)
		if !dir.IsZero() || fetch || !strings.Contains(field.Tag.Get("json"), ",omit") {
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
		if fault.Is(err, fault.NotFound) && x.takesURL(dir.String()) {
			continue
		}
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

// checkTyping keeps an agent's input, which answers its questions, from being reached as any process's.
func (x *exchange) checkTyping(ctx context.Context, handle string) error {
	least := ops.SendToAgent.Role
	if x.caller.Role.Covers(least) {
		return nil
	}
	p, err := x.subject.Process(ctx, api.ProcessRequest{Handle: handle})
	if err == nil && p.Origin == "agent" {
		return tooWeak(x.caller, "typing to an agent", least)
	}
	return err
}
