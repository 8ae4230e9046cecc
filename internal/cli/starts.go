package cli

import (
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"github.com/berth/berth/api"
)

// addStartFlags adds the flags that give one repository a base or a branch of its own.
func addStartFlags(cmd *cobra.Command, req *api.CreateRequest) {
	add := func(name, what, usage string, start func(repo, value string) api.RepoStart) {
		cmd.Flags().Func(name, usage, func(text string) error {
			repo, value, _ := strings.Cut(text, "=")
			if repo == "" || value == "" {
				return errors.New("write it as PATH=" + what)
			}
			req.Starts = append(req.Starts, start(repo, value))
			return nil
		})
	}
	add("repo-from", "REF", "--from for one repository, as `PATH=REF`; may be repeated",
		func(repo, ref string) api.RepoStart { return api.RepoStart{Repo: repo, From: ref} })
	add("repo-branch", "BRANCH", "--branch for one repository, as `PATH=BRANCH`; may be repeated",
		func(repo, branch string) api.RepoStart { return api.RepoStart{Repo: repo, Branch: branch} })
}
