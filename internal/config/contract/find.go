package contract

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"github.com/berth/berth/internal/config/tomlfile"
	"github.com/berth/berth/internal/git"
)

// Find reads the contract of a checkout or, where that has none, of a commit.
// A checkout that a sandbox can write is never read.
func Find(ctx context.Context, repo git.Repo, commit string) (Contract, error) {
	file, err := tomlfile.File{}, fs.ErrNotExist
	if repo.Root != "" && !repo.Sandboxed() {
		file, err = tomlfile.Read(filepath.Join(repo.Root, FileName))
	}
	if errors.Is(err, fs.ErrNotExist) && commit != "" {
		file.Name = fmt.Sprintf("%.12s:%s", commit, FileName)
		file.Text, err = repo.ReadFile(ctx, commit, FileName)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return Contract{}, nil
	} else if err != nil {
		return Contract{}, err
	}
	return Parse(file)
}
