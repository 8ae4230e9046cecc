package workspace

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/giturl"
	"github.com/berth/berth/internal/state/record"
)

func shortDigest(text string) string { return fmt.Sprintf("%.10x", sha256.Sum256([]byte(text))) }

// Clones holds a folder for each URL that a tenant has fetched.
func (rs Records) Clones(tenant string) string { return rs.state.Join("fetched", shortDigest(tenant)) }

// CloneOf returns where a tenant's clone of a URL belongs. That is also the scope of
// the workspaces that are made from it.
func (rs Records) CloneOf(tenant string, u giturl.URL) string {
	return filepath.Join(rs.Clones(tenant), shortDigest(u.Key()), record.NameFrom(u.Name(), "repo"))
}

// cloneNamed is [Records.CloneOf] for text that may be a directory instead, and is then "".
func (rs Records) cloneNamed(tenant, text string) string {
	if !strings.Contains(text, ":") {
		return ""
	}
	u, err := giturl.Parse(text)
	if err != nil {
		return ""
	}
	return rs.CloneOf(tenant, u)
}

// Dir is [RealPath], but also takes a git URL for the tenant's clone of it.
func (rs Records) Dir(tenant, named string) (string, error) {
	clone := rs.cloneNamed(tenant, named)
	if clone == "" {
		return RealPath(named)
	}
	if _, err := os.Stat(clone); err != nil {
		return "", fault.New(fault.NotFound, "no workspace has been made from %s", named).
			WithHint("make one: berth new NAME --url %s", named)
	}
	return clone, nil
}

// withoutCheckout finds a name among the empty workspaces and those from a URL. One
// that is in use outranks those that have been removed.
func (rs Records) withoutCheckout(ctx context.Context, tenant, name string) (record.Workspace, error) {
	scopes := []string{record.EmptyScope}
	clones, _ := fs.Glob(os.DirFS(rs.Clones(tenant)), "*/[^.]*") // the pattern is sound
	for _, clone := range clones {
		scopes = append(scopes, filepath.Join(rs.Clones(tenant), clone))
	}
	var found []record.Workspace
	for _, scope := range scopes {
		w, err := rs.Named(ctx, tenant, scope, name)
		if err == nil {
			found = append(found, w)
		} else if !fault.Is(err, fault.NotFound) {
			return w, err
		}
	}
	closed := func(w record.Workspace) bool { return w.State == api.Closed }
	if inUse := slices.DeleteFunc(slices.Clone(found), closed); len(inUse) > 0 {
		found = inUse
	}
	switch len(found) {
	case 0:
		return record.Workspace{}, fault.New(fault.NotFound, "there is no workspace %s", name)
	case 1:
		return found[0], nil
	}
	var ids []string
	for _, w := range found {
		ids = append(ids, fmt.Sprintf("%s (%s)", w.ID, w.First().ID))
	}
	return record.Workspace{}, fault.New(fault.Exists, "several workspaces are called %s", name).
		WithHint("give an id in place of the name: %s", strings.Join(ids, ", "))
}
