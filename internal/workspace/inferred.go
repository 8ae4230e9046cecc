package workspace

import (
	"context"
	"encoding/json"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/config/contract"
	"github.com/berth/berth/internal/config/infer"
	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/store"
)

// inferredKind is the kind of a repository's [inferred] item.
const inferredKind = "inferred"

// inferred is the stored form of the operator's answer, with the contract as it was
// last inferred.
type inferred struct {
	Answer   api.Inference     `json:"answer"`
	Contract contract.Contract `json:"contract,omitzero"`
	Basis    infer.Basis       `json:"basis,omitzero"`

	version int64
}

// inferable reports whether a checkout is one that a contract may be inferred from.
func inferable(source git.Repo) bool { return source.Root != "" && !source.Sandboxed() }

func (rs Records) inferred(ctx context.Context, tenant string, source git.Repo) (inferred, error) {
	i := inferred{Answer: api.InferenceUnanswered}
	item, err := rs.store.Item(ctx, store.Key{Tenant: tenant}, inferredKind, source.CommonDir)
	if fault.Is(err, fault.NotFound) {
		return i, nil
	} else if err != nil {
		return i, err
	}
	i.version = item.Version
	if err := json.Unmarshal(item.Value, &i); err != nil {
		return i, fault.New(fault.Damaged, "the repository's inferred contract cannot be read: %w", err).
			WithHint("start again: berth trust --revoke")
	}
	return i, nil
}

func (rs Records) storeInferred(ctx context.Context, tenant string, source git.Repo, i inferred) error {
	value, err := json.Marshal(i)
	if err != nil {
		return err
	}
	item := store.Item{Kind: inferredKind, Name: source.CommonDir, Value: value, Version: i.version}
	change := store.Change{Item: item, Compare: i.version != 0, Delete: i.Answer == api.InferenceUnanswered}
	_, err = rs.store.Apply(ctx, store.Batch{Owner: store.Key{Tenant: tenant}, Changes: []store.Change{change}})
	return err
}

// Answer remembers whether a repository's contract is to be inferred while it has no
// berth.toml.
func (rs Records) Answer(ctx context.Context, tenant string, source git.Repo, answer api.Inference) error {
	return rs.storeInferred(ctx, tenant, source, inferred{Answer: answer})
}

// Inference returns the operator's answer, or "" for a checkout that has a berth.toml or
// nothing to infer one from.
func (rs Records) Inference(ctx context.Context, tenant string, source git.Repo) (api.Inference, error) {
	_, written, err := readContract(ctx, source, "HEAD")
	if err != nil || written || !inferable(source) {
		return "", err
	}
	i, err := rs.inferred(ctx, tenant, source)
	if i.Answer == api.InferenceUnanswered && infer.Manifest(source.Root) == "" {
		return "", err
	}
	return i.Answer, err
}

// Infer drafts the contract that a checkout gets once the operator has accepted.
func Infer(ctx context.Context, source git.Repo, earlier infer.Basis) (infer.Draft, error) {
	caller.Status(ctx, "reading lock files and manifests")
	return infer.Personal(ctx, infer.Checkout{Root: source.Root, GitDir: source.GitDir, Git: source.Git()}, earlier)
}

// inferredContract follows the checkout as its lock files change. That needs no new
// answer: the commands run in a sandbox, and a new host needs trust like any other.
func (rs Records) inferredContract(ctx context.Context, tenant string, source git.Repo) (contract.Contract, error) {
	i, err := rs.inferred(ctx, tenant, source)
	if err != nil || i.Answer != api.InferenceAccept || i.Basis.Holds(source.Root, caller.Env(ctx)) {
		return i.Contract, err
	}
	draft, err := Infer(ctx, source, i.Basis)
	if err != nil {
		return contract.Contract{}, err
	}
	i.Contract, i.Basis = draft.Contract, draft.Basis
	i.Contract.Inferred = len(draft.Sources) > 0
	if err := rs.storeInferred(ctx, tenant, source, i); err != nil && !fault.Is(err, fault.StaleRead) {
		caller.Note(ctx, "the contract will have to be inferred again: %v", err)
	}
	return i.Contract, nil
}

// Unproved returns a note for a workspace that has no contract although its checkout
// has a project, and otherwise "".
func Unproved(c contract.Contract, source git.Repo) string {
	if c.Digest() != "" || !inferable(source) {
		return ""
	}
	manifest := infer.Manifest(source.Root)
	if manifest == "" {
		return ""
	}
	return "nothing was installed or proved for " + git.Quote(manifest) + ", because there is no contract; " +
		"berth init writes one, and berth trust --infer uses one without writing it"
}
