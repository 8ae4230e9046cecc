package git

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/berth/berth/fault"
)

// rawCommit is what a copy of a commit takes from it.
type rawCommit struct {
	id, tree          string
	parents           []string
	author, committer ident
	encoding, message string
	signed            bool
}

type ident struct{ name, email, date string }

func parseIdent(line string) ident {
	name, rest, _ := strings.Cut(line, "<")
	email, date, _ := strings.Cut(rest, ">")
	return ident{strings.TrimSpace(name), email, strings.TrimSpace(date)}
}

// maxCommit bounds a commit object, which is held in memory.
const maxCommit = 16 << 20

func (r Repo) readCommits(ctx context.Context, ids []string) ([]rawCommit, error) {
	commits := make([]rawCommit, len(ids))
	if len(ids) == 0 {
		return nil, nil
	}
	err := r.ReadObjects(ctx, ids, func(i int, size int64, content io.Reader) error {
		if size > maxCommit {
			return fault.New(fault.Limit, "the commit %.12s is larger than %d MiB", ids[i], maxCommit>>20).
				WithHint("shorten its message")
		}
		text, err := io.ReadAll(content)
		commits[i] = parseCommit(ids[i], string(text))
		return err
	})
	return commits, err
}

func parseCommit(id, text string) rawCommit {
	headers, message, _ := strings.Cut(text, "\n\n")
	c := rawCommit{id: id, message: message}
	for line := range strings.SplitSeq(headers, "\n") {
		// As for git, only the first tree and the parents right after it count.
		switch key, value, _ := strings.Cut(line, " "); {
		case key == "tree" && c.tree == "":
			c.tree = value
		case key == "parent" && c.author == ident{}:
			c.parents = append(c.parents, value)
		case key == "author" && c.author == ident{}:
			c.author = parseIdent(value)
		case key == "committer" && c.committer == ident{}:
			c.committer = parseIdent(value)
		case key == "encoding":
			c.encoding = value
		case key == "gpgsig", key == "gpgsig-sha256":
			c.signed = true
		}
	}
	return c
}

// content is the same for a commit and its copy. It lacks the author's name, which
// versions of git trim differently.
func (c rawCommit) content() string {
	return strings.Join(
		slices.Concat(c.parents, []string{c.tree, c.author.email, c.author.date, c.committer.date, c.message}), "\x00")
}

// write makes a copy whose committer is the user. Git may choose the key by the
// committer, so a sandbox must have no say in that.
func (c rawCommit) write(ctx context.Context, git Runner, sign bool) (string, error) {
	args := []string{"commit-tree", c.tree}
	for _, parent := range c.parents {
		args = append(args, "-p", parent)
	}
	if sign {
		args = append(args, "-S")
	}
	git = git.withConfig("i18n.commitEncoding", cmp.Or(c.encoding, "UTF-8")).WithEnv(
		"GIT_AUTHOR_NAME="+c.author.name, "GIT_AUTHOR_EMAIL="+c.author.email,
		"GIT_AUTHOR_DATE=@"+c.author.date, "GIT_COMMITTER_DATE=@"+c.committer.date)
	id, err := git.WithStdin(strings.NewReader(c.message)).Line(ctx, args...)
	if failed, ok := errors.AsType[*Error](err); ok && sign {
		return "", fault.New(fault.Denied, "commit.gpgSign is set, but %.12s could not be signed: %s",
			c.id, failed.Stderr).
			WithHint("nothing has left the workspace; check that git commit can sign in your checkout\n" +
				"berth cannot ask for a passphrase: unlock the key first, in gpg-agent or with ssh-add")
	}
	return id, err
}
