package git

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// LogEntry describes a commit.
type LogEntry struct {
	ID, Author, Subject string
	// Inherited says that the worktree had it from its start.
	Inherited bool
}

// Commits lists those that the merge adds to the target, oldest first. For a
// squash they are the ones that it stands for.
func (m *Merge) Commits(ctx context.Context) ([]LogEntry, error) {
	switch {
	case m.After == m.Before:
		return nil, nil
	case m.Squash:
		return m.worktree.Log(ctx, m.ours, m.Head)
	}
	return m.worktree.Log(ctx, m.Before, m.After)
}

// Log lists the commits that one has and another lacks, oldest first.
func (w Worktree) Log(ctx context.Context, from, to string) ([]LogEntry, error) {
	if to == "" || to == from {
		return nil, nil
	}
	git := w.Repo.Shared().Offline()
	out, err := git.WithLines(append(Without(from), to)...).Line(ctx, "rev-list", "--topo-order", "--reverse",
		"--encoding=UTF-8", "--no-commit-header", "--format=%H%x00%an%x00%s", "--stdin")
	if err != nil {
		return nil, err
	}
	own, err := git.WithLines(append(Without(from, w.Base), to)...).Line(ctx, "rev-list", "--stdin")
	if err != nil {
		return nil, err
	}
	owned := Distinct(strings.Fields(own)...)
	var log []LogEntry
	for line := range strings.SplitSeq(out, "\n") {
		if f := strings.SplitN(line, "\x00", 3); len(f) == 3 {
			_, found := slices.BinarySearch(owned, f[0])
			log = append(log, LogEntry{ID: f[0], Author: f[1], Subject: f[2], Inherited: !found})
		}
	}
	return log, nil
}

// conflictMarker matches the first and the last line of a conflict, at git's usual
// marker size and above. The line between them is also a heading's underline.
const conflictMarker = `^(<{7,}|>{7,}) [^ ]`

var addedMarker = regexp.MustCompile(`^\+` + conflictMarker[1:])

// AddedMarkers lists the files that gain a line of a conflict marker.
func AddedMarkers(ctx context.Context, changes []Comparison) (marked []string, _ error) {
	for _, c := range changes {
		paths, err := c.addedMarkers(ctx)
		if err != nil {
			return nil, err
		}
		marked = append(marked, paths...)
	}
	return marked, nil
}

func (c Comparison) addedMarkers(ctx context.Context) (paths []string, _ error) {
	// Without --text, the attribute -diff would hide the markers in a lock file.
	args := c.command("-p", "-U0", "--text", "--no-prefix", "-G"+conflictMarker)
	err := c.Worktree.Repo.Shared().pipe(ctx, args, func(patch io.Reader) error {
		lines, file, inHeader := bufio.NewReaderSize(patch, 64<<10), "", false
		for {
			line, err := startOfLine(lines)
			if errors.Is(err, io.EOF) {
				return nil
			} else if err != nil {
				return err
			}
			switch {
			case bytes.HasPrefix(line, []byte("diff --git ")):
				inHeader = true
			case inHeader && bytes.HasPrefix(line, []byte("+++ ")):
				file, inHeader = strings.TrimSuffix(string(line[len("+++ "):]), "\t"), false
				if unquoted, err := strconv.Unquote(file); err == nil && file[0] == '"' {
					file = unquoted
				}
			case addedMarker.Match(line) && !slices.Contains(paths, file):
				paths = append(paths, file)
			}
		}
	})
	return c.Worktree.fromRoot(paths), err
}

// startOfLine returns as much of the next line as the buffer holds, and skips the rest.
func startOfLine(lines *bufio.Reader) ([]byte, error) {
	line, more, err := lines.ReadLine()
	if more {
		line = slices.Clone(line)
	}
	for more && err == nil {
		_, more, err = lines.ReadLine()
	}
	return line, err
}

// RevertCommand returns the shell command that takes back, with new commits, what
// brought a branch from one commit to another. Git is how to call that.
func (r Repo) RevertCommand(ctx context.Context, git, before, after string) string {
	// After a failure the last case holds, which needs to know nothing.
	out, _ := r.Shared().Line(ctx, append([]string{"rev-list", "--parents", after}, Without(before)...)...)
	lines := strings.Split(out, "\n")
	newest := strings.Fields(lines[0])
	isMerge := func(line string) bool { return strings.Count(line, " ") > 1 }
	switch {
	case len(newest) == 3 && newest[1] == before:
		return fmt.Sprintf("%s revert -m 1 %.12s", git, after)
	case len(newest) == 3 && newest[2] == before:
		return fmt.Sprintf("%s revert -m 2 %.12s", git, after)
	case len(newest) == 2 && newest[1] == before:
		return fmt.Sprintf("%s revert %.12s", git, after)
	case len(newest) == 2 && before != "" && !slices.ContainsFunc(lines, isMerge):
		return fmt.Sprintf("%s revert %.12s..%.12s", git, before, after)
	}
	return fmt.Sprintf("%s diff-tree -p --binary %.12s %s | %[1]s apply --3way && %[1]s commit",
		git, after, r.orEmpty(before))
}
