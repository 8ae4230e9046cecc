// Package approval keeps the gate's open questions and saved rules in the
// store, so that a person can answer from another process, or after a restart.
//
// A question is known by a digest of the exact call. Repeating the call finds
// the same question, and then its answer, which it uses up.
package approval

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/gate"
	"github.com/berth/berth/internal/state/record"
	"github.com/berth/berth/store"
)

const (
	questionKind = "approval"
	ruleKind     = "rule"
	idLength     = 10
	// A question waits a day for its answer, and the answer an hour for its call.
	questionLife = 24 * time.Hour
	answerLife   = time.Hour
	maxOpen      = 50
	maxNeeds     = 64 << 10
)

// Book holds one tenant's questions and rules.
type Book struct {
	Store  store.Store
	Tenant string
}

// question and rule are stored forms: add fields, and never change one.
type question struct {
	api.Approval
	Digest string `json:"digest"`
	Scope  string `json:"scope"`

	version int64
}

type rule struct {
	api.SavedRule
	Scope string `json:"scope"`
}

func digest(parts ...string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", parts))
	return hex.EncodeToString(sum[:])
}

func all[T any](ctx context.Context, b Book, kind string, each func(T, store.Item)) error {
	items, err := b.Store.Items(ctx, store.ItemQuery{Owner: store.Key{Tenant: b.Tenant}, Kind: kind})
	for _, item := range items {
		var value T
		if err := json.Unmarshal(item.Value, &value); err != nil {
			return fault.New(fault.Damaged, "the stored %s %s cannot be read: %w", kind, item.Name, err)
		}
		each(value, item)
	}
	return err
}

func (b Book) questions(ctx context.Context) (list []question, err error) {
	err = all(ctx, b, questionKind, func(q question, item store.Item) {
		q.version = item.Version
		list = append(list, q)
	})
	return list, err
}

func (q question) expired() bool { return time.Now().After(q.Expires) }

// change puts or deletes the question, provided that nobody else has.
func (q question) change(remove bool) store.Change {
	value, _ := json.Marshal(q) // strings and times
	item := store.Item{Kind: questionKind, Name: q.ID, Value: value, Version: q.version}
	return store.Change{Item: item, Delete: remove, Compare: true}
}

func (q question) event(kind string) api.Event {
	attrs := map[string]string{"id": q.ID, "tool": q.Tool}
	if q.Answer != "" {
		attrs["answer"] = q.Answer
	}
	return api.Event{ID: rand.Text(), Time: time.Now(), Type: kind, Workspace: q.Workspace, Name: q.Name, Attrs: attrs}
}

// commit tries a read-and-write again when another process came in between.
func (b Book) commit(ctx context.Context, plan func([]question) (store.Batch, error)) error {
	for {
		questions, err := b.questions(ctx)
		if err != nil {
			return err
		}
		batch, err := plan(questions)
		if err != nil || len(batch.Changes) == 0 {
			return err
		}
		batch.Owner = store.Key{Tenant: b.Tenant}
		_, err = b.Store.Apply(ctx, batch)
		if !fault.Is(err, fault.StaleRead) {
			return err
		}
	}
}

// Ask returns the answer that waits for this very call, and uses it up.
// Otherwise it returns the question, open. Text that is stored goes through
// redact.
func (b Book) Ask(
	ctx context.Context, w record.Workspace, asked gate.Question, redact func(string) string,
) (found api.Approval, err error) {
	fresh, err := newQuestion(w, asked, redact)
	if err != nil {
		return found, err
	}
	err = b.commit(ctx, func(questions []question) (batch store.Batch, err error) {
		open := 0
		for _, q := range questions {
			switch {
			case q.expired() && q.ID == fresh.ID:
				fresh.version = q.version
			case q.expired():
				batch.Changes = append(batch.Changes, q.change(true))
			case q.Digest == fresh.Digest:
				found = q.Approval
				if q.Answer != "" {
					return store.Batch{Changes: []store.Change{q.change(true)}}, nil
				}
				return store.Batch{}, nil
			case q.ID == fresh.ID:
				return batch, fault.New(fault.Exists, "another open question has the id %s", q.ID)
			case q.Workspace == w.ID && q.Answer == "":
				open++
			}
		}
		if open >= maxOpen {
			return batch, fault.New(fault.ApprovalRequired,
				"this needs approval, but %d questions from %s are open already; nothing was run", open, w.Name).
				WithHint("ask the user to go through berth approvals")
		}
		found = fresh.Approval
		batch.Changes = append(batch.Changes, fresh.change(false))
		batch.Events = []api.Event{fresh.event("approval.requested")}
		return batch, nil
	})
	return found, err
}

func newQuestion(w record.Workspace, asked gate.Question, redact func(string) string) (question, error) {
	now := time.Now()
	q := question{Scope: w.Scope, Approval: api.Approval{
		Workspace: w.ID, Name: w.Name, Repo: w.First().Root, Tool: asked.Tool, Always: []string{}, Created: now,
		Expires: now.Add(questionLife),
	}}
	parts := []string{w.ID, asked.Tool, asked.Digest}
	for _, r := range asked.Requirements {
		parts = append(parts, fmt.Sprintf("%#v", r))
		q.Needs = append(q.Needs, redact(describe(r, w.RootInside())))
	}
	// A person must be able to see all that they agree to.
	if len(strings.Join(q.Needs, "")) > maxNeeds {
		return q, fault.New(fault.ApprovalRequired,
			"this needs approval, but is too long to be shown; nothing was run").WithHint("split it")
	}
	q.Digest = digest(parts...)
	q.ID = q.Digest[:idLength]
	for _, reason := range asked.Reasons {
		q.Reasons = append(q.Reasons, redact(reason))
	}
	for _, r := range asked.Always {
		if redact(r.String()) != r.String() {
			q.Always = []string{} // saving it would store a secret
			break
		}
		q.Always = append(q.Always, r.String())
	}
	return q, nil
}

func describe(r gate.Requirement, root string) string {
	short := func(path string) string { return strings.TrimPrefix(path, root+"/") }
	switch {
	case r.Kind == gate.Command && r.Dir != root && r.Dir != "":
		return fmt.Sprintf("run %q in %q", r.Target, short(r.Dir))
	case r.Kind == gate.Command:
		return fmt.Sprintf("run %q", r.Target)
	case r.Kind == gate.Network:
		return fmt.Sprintf("connect to %q", r.Target)
	case r.Outside:
		return fmt.Sprintf("%s %q and all beneath it, outside the sandbox", r.Kind, r.Target)
	}
	return fmt.Sprintf("%s %q", r.Kind, short(r.Target))
}

// Required is the error for a call whose question is open.
func Required(open api.Approval) error {
	return fault.New(fault.ApprovalRequired, "%s; nothing was run", strings.Join(open.Reasons, "; ")).
		WithHint("ask the user to run: berth approve %s   (or berth deny %[1]s); then repeat this same call", open.ID)
}

// Saved returns the rules that hold for a repository.
func (b Book) Saved(ctx context.Context, scope string) (rules []gate.Rule, err error) {
	err = all(ctx, b, ruleKind, func(r rule, _ store.Item) {
		// One that no longer parses allows nothing.
		if parsed, err := gate.ParseRule(r.Rule); err == nil && r.Scope == scope {
			rules = append(rules, parsed)
		}
	})
	return rules, err
}

// List returns the open questions and the saved rules.
func (b Book) List(ctx context.Context) (api.ApprovalList, error) {
	list := api.ApprovalList{Approvals: []api.Approval{}, Rules: []api.SavedRule{}}
	questions, err := b.questions(ctx)
	if err != nil {
		return list, err
	}
	for _, q := range questions {
		if q.Answer == "" && !q.expired() {
			list.Approvals = append(list.Approvals, q.Approval)
		}
	}
	slices.SortFunc(list.Approvals, func(a, b api.Approval) int { return a.Created.Compare(b.Created) })
	err = all(ctx, b, ruleKind, func(r rule, _ store.Item) { list.Rules = append(list.Rules, r.SavedRule) })
	slices.SortFunc(list.Rules, func(a, b api.SavedRule) int { return strings.Compare(a.Repo+a.Rule, b.Repo+b.Rule) })
	return list, err
}

// Answer answers a question, or changes an answer that has not been used. For
// the id of a saved rule, "no" withdraws it, and the result has only that rule.
func (b Book) Answer(ctx context.Context, r api.AnswerRequest) (answered api.Approval, err error) {
	answer := gate.Answer(r.Answer)
	if !slices.Contains([]gate.Answer{gate.Once, gate.Always, gate.No}, answer) {
		return answered, fault.New(fault.Invalid, "%.40q is not an answer", r.Answer).
			WithHint("give once, always or no")
	}
	var withdrawn *rule
	err = all(ctx, b, ruleKind, func(saved rule, _ store.Item) {
		if saved.ID == r.ID && answer == gate.No {
			withdrawn = &saved
		}
	})
	if err != nil {
		return answered, err
	}
	err = b.commit(ctx, func(questions []question) (batch store.Batch, err error) {
		if withdrawn != nil {
			answered = api.Approval{
				ID: r.ID, Answer: r.Answer, Needs: []string{}, Reasons: []string{}, Always: []string{withdrawn.Rule},
			}
			return store.Batch{
				Changes: []store.Change{{Item: store.Item{Kind: ruleKind, Name: r.ID}, Delete: true}},
				Events:  []api.Event{question{Approval: answered}.event("approval.withdrawn")},
			}, nil
		}
		i := slices.IndexFunc(questions, func(q question) bool { return q.ID == r.ID && !q.expired() })
		if i < 0 {
			return batch, fault.New(fault.NotFound, "there is no open question %.40q", r.ID).
				WithHint("berth approvals lists them; one that has expired comes back when the call is repeated")
		}
		q := questions[i]
		if answer == gate.Always && len(q.Always) == 0 {
			return batch, fault.New(fault.Invalid,
				"no rule can describe this call exactly, so it cannot be approved for good").
				WithHint("berth approve %s", q.ID)
		}
		q.Answer, q.Expires = r.Answer, time.Now().Add(answerLife)
		// The rules let the call through, so nothing would use the answer up.
		answered, batch.Changes = q.Approval, []store.Change{q.change(answer == gate.Always)}
		if answer == gate.Always {
			batch.Changes = append(batch.Changes, q.saveRules()...)
		}
		batch.Events = []api.Event{q.event("approval.answered")}
		return batch, nil
	})
	return answered, err
}

func (q question) saveRules() (changes []store.Change) {
	for _, text := range slices.Compact(slices.Sorted(slices.Values(q.Always))) {
		id := "r" + digest(q.Scope, text)[:idLength]
		value, _ := json.Marshal(rule{api.SavedRule{ID: id, Rule: text, Repo: q.Repo}, q.Scope}) // strings
		changes = append(changes, store.Change{Item: store.Item{Kind: ruleKind, Name: id, Value: value}})
	}
	return changes
}

// Withdraw drops a workspace's questions, and the answers that it has not used.
func Withdraw(ctx context.Context, from store.Store, workspace store.Key) error {
	b := Book{Store: from, Tenant: workspace.Tenant}
	return b.commit(ctx, func(questions []question) (batch store.Batch, _ error) {
		for _, q := range questions {
			if q.Workspace != workspace.ID {
				continue
			}
			batch.Changes = append(batch.Changes, q.change(true))
			if q.Answer == "" && !q.expired() {
				batch.Events = append(batch.Events, q.event("approval.withdrawn"))
			}
		}
		return batch, nil
	})
}
