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

// ReadContract reads the contract of a checkout or, where that has none, of a commit.
// A checkout that a sandbox can write is never read.
func ReadContract(ctx context.Context, repo git.Repo, commit string) (contract.Contract, error) {
	file, err := tomlfile.File{}, fs.ErrNotExist
	if repo.Root != "" && !repo.Sandboxed() {
		file, err = tomlfile.Read(filepath.Join(repo.Root, contract.FileName))
	}
	if errors.Is(err, fs.ErrNotExist) && commit != "" {
		file.Name = fmt.Sprintf("%.12s:%s", commit, contract.FileName)
		file.Text, err = repo.ReadFile(ctx, commit, contract.FileName)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return contract.Contract{}, nil
	} else if err != nil {
		return contract.Contract{}, err
	}
	return contract.Parse(file)
}

// ContractOf reads the contract of a checkout, else of a commit. Where the
// checkout is itself a workspace, its record answers.
func (rs Records) ContractOf(
	ctx context.Context, tenant string, source git.Repo, commit string,
) (contract.Contract, error) {
	if source.Sandboxed() {
		if w, err := rs.Containing(ctx, tenant, source.Root); err == nil && w.Scope == source.CommonDir {
			return w.Contract, nil
		}
	}
	return ReadContract(ctx, source, commit)
}
