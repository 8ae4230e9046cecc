package access

import (
	"context"
	"encoding/json"
	"net/url"
	"path/filepath"
	"slices"
	"strings"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/store"
)

const repositoryKind = "repository"

// Repository is one that a tenant may use. It has a Path or a URL.
type Repository struct {
	Name string `json:"name"`
	// Path is a checkout or a bare repository on the server.
	Path string `json:"path,omitempty"`
	// URL is cloned into the state directory when it is first used.
	URL string `json:"url,omitempty"`
}

// IsURL tells a URL from a path the way git clone does: by a colon with no
// slash before it.
func IsURL(location string) bool {
	before, _, colon := strings.Cut(location, ":")
	return colon && !strings.Contains(before, "/")
}

// NewRepository checks a name and an absolute path or a URL.
func NewRepository(ctx context.Context, name, location string) (Repository, error) {
	if err := CheckName("repository", name); err != nil {
		return Repository{}, err
	}
	if !IsURL(location) {
		repo, err := git.Discover(ctx, location)
		if repo.Root == "" {
			return Repository{Name: name, Path: repo.GitDir}, err
		}
		return Repository{Name: name, Path: repo.Root}, err
	}
	if strings.HasPrefix(location, "-") || strings.Contains(location, "::") && !strings.Contains(location, "[") {
		return Repository{}, fault.New(fault.Invalid, "%q is not the URL of a repository", location).
			WithHint("use https://, ssh://, file:// or USER@HOST:PATH")
	}
	if u, err := url.Parse(location); err == nil && u.User != nil {
		if _, password := u.User.Password(); password || strings.HasPrefix(u.Scheme, "http") {
			return Repository{}, fault.New(fault.Invalid, "the URL holds credentials, which berth never stores").
				WithHint("give the server's account an SSH key or a git credential helper")
		}
	}
	return Repository{Name: name, URL: location}, nil
}

// matches reports whether a caller means this repository. It goes by the text
// alone, so that a request cannot probe the server's files.
func (r Repository) matches(ref string) bool {
	bare := func(url string) string { return strings.TrimSuffix(strings.TrimRight(url, "/"), ".git") }
	switch {
	case ref == r.Name:
		return true
	case r.URL != "":
		return bare(ref) == bare(r.URL)
	}
	rel, err := filepath.Rel(r.Path, ref)
	return err == nil && filepath.IsLocal(rel)
}

// Repositories keeps each tenant's registered repositories in a store.
type Repositories struct {
	Store store.Store
	// Clones is the directory for those that are registered by URL.
	Clones string
}

// Add registers a repository. Repeating it does nothing; giving its name to
// another fails with exists.
func (rs Repositories) Add(ctx context.Context, tenant string, r Repository) error {
	value, err := json.Marshal(r)
	if err != nil {
		return err
	}
	owner := store.Key{Tenant: tenant}
	_, err = rs.Store.Apply(ctx, store.Batch{Owner: owner, Changes: []store.Change{
		{Item: store.Item{Kind: repositoryKind, Name: r.Name, Value: value}, Compare: true},
	}})
	if !fault.Is(err, fault.StaleRead) {
		return err
	}
	if all, err := rs.List(ctx, tenant); err != nil || slices.Contains(all, r) {
		return err
	}
	return fault.New(fault.Exists, "tenant %s has another repository called %s", tenant, r.Name).
		WithHint("choose another name, or first: berth repo rm %s", r.Name)
}

// Remove withdraws a registration, and touches no files. It fails with not_found.
func (rs Repositories) Remove(ctx context.Context, tenant, name string) error {
	owner := store.Key{Tenant: tenant}
	item, err := rs.Store.Item(ctx, owner, repositoryKind, name)
	if fault.Is(err, fault.NotFound) {
		return fault.New(fault.NotFound, "tenant %s has no repository %s", tenant, name).
			WithHint("berth repo ls lists them")
	} else if err != nil {
		return err
	}
	_, err = rs.Store.Apply(ctx, store.Batch{Owner: owner, Changes: []store.Change{{Item: item, Delete: true}}})
	return err
}

// List returns a tenant's repositories by name.
func (rs Repositories) List(ctx context.Context, tenant string) ([]Repository, error) {
	query := store.ItemQuery{Owner: store.Key{Tenant: tenant}, Kind: repositoryKind}
	return decodeAll[Repository](rs.Store.Items(ctx, query))
}

// Dir returns the directory of the repository that a caller named by its name,
// its URL or a path in it. That is always the registered directory itself, never
// the caller's text. With fetch, a clone is first brought up to date. It fails
// with not_found.
func (rs Repositories) Dir(ctx context.Context, tenant, ref string, fetch bool) (string, error) {
	all, err := rs.List(ctx, tenant)
	if err != nil {
		return "", err
	}
	// Of a repository and another inside it, the inner one is meant.
	slices.SortStableFunc(all, func(a, b Repository) int { return len(b.Path) - len(a.Path) })
	i := slices.IndexFunc(all, func(r Repository) bool { return r.matches(ref) })
	switch {
	case i < 0:
		return "", unregistered(ref, all)
	case all[i].URL == "":
		return all[i].Path, nil
	}
	dir := filepath.Join(rs.Clones, tenant, Digest(all[i].URL)[:12], all[i].Name)
	return dir, git.SyncClone(ctx, all[i].URL, dir, fetch)
}

func unregistered(ref string, all []Repository) error {
	err := fault.New(fault.NotFound, "%q is not a repository that is registered on this server", ref)
	if len(all) == 0 {
		return err.WithHint("its operator registers one with berth repo add")
	}
	var names []string
	for _, r := range all {
		names = append(names, r.Name)
	}
	slices.Sort(names)
	return err.WithHint("name one with -C or BERTH_REPO: %s", strings.Join(names, ", "))
}
