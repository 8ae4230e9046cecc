package workspace

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"github.com/berth/berth/internal/config/contract"
	"github.com/berth/berth/internal/config/tomlfile"
	"github.com/berth/berth/internal/git"
)

// readContract reads the contract of a checkout or, where that has none, of a commit.
// A checkout that a sandbox can write is never read.
func readContract(ctx context.Context, repo git.Repo, commit string) (c contract.Contract, found bool, err error) {
	file, err := tomlfile.File{}, fs.ErrNotExist
	if repo.Root != "" && !repo.Sandboxed() {
		file, err = tomlfile.Read(filepath.Join(repo.Root, contract.FileName))
	}
	if errors.Is(err, fs.ErrNotExist) && commit != "" {
		file.Name = fmt.Sprintf("%.12s:%s", commit, contract.FileName)
		file.Text, err = repo.ReadFile(ctx, commit, contract.FileName)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return c, false, nil
	} else if err != nil {
		return c, false, err
	}
	c, err = contract.Parse(file)
	return c, true, err
}

// ContractOf reads the contract of a checkout, else of a commit, else infers it if the
// operator has accepted that. Where the checkout is itself a workspace, its record answers.
func (rs Records) ContractOf(
	ctx context.Context, tenant string, source git.Repo, commit string,
) (contract.Contract, error) {
	if source.Sandboxed() {
		if w, err := rs.Containing(ctx, tenant, source.Root); err == nil && w.Scope == source.CommonDir {
			return w.Contract, nil
		}
	}
	c, found, err := readContract(ctx, source, commit)
	if found || err != nil || !inferable(source) {
		return c, err
	}
	return rs.inferredContract(ctx, tenant, source)
}
