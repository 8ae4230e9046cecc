package main

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"github.com/berth/berth/api"
)

// listing has each workspace edit a file of its own and add another. Five also edit one
// file that they share, so that there are conflicts to find.
func listing(l *lab, runs int) []result {
	const count, sharing = 20, 5
	u, plain := l.user(l.corpus(), noSpares), l.plain(l.corpus())
	var own, trees []string
	for _, name := range l.files(u.repo) {
		if strings.HasPrefix(name, "src/net/") && strings.HasSuffix(name, ".go") {
			own = append(own, name)
		}
	}
	for i := range count {
		u.do("new", task(i))
		u.sh(task(i), "echo '// edit' >>"+own[i])
		trees = append(trees, u.do("path", task(i)))
		if i < sharing {
			edit(trees[i], i)
		}
	}
	look := func(round int) time.Duration {
		var page api.WorkspaceList
		var text string
		took := timed(func() { text = u.do("ls", "--json") })
		must(json.Unmarshal([]byte(text), &page))
		w := page.Workspaces[0]
		expect(w.Status != nil && w.Changes.Added == 2+round && len(w.Conflicts) == sharing-1, "ls gave %+v", w.Status)
		return took
	}
	round := 0
	changed := func(int) time.Duration {
		round++
		for i, tree := range trees {
			write(filepath.Join(tree, task(i)+".txt"), strings.Repeat("new\n", round))
		}
		return look(round)
	}
	edit(plain, 0)
	statuses := func(int) time.Duration {
		return timed(func() {
			for range count {
				l.run(plain, "git", "status", "--porcelain")
			}
		})
	}
	unchanged := func(int) time.Duration { return look(round) }
	brief := func(int) time.Duration { return timed(func() { u.do("ls", "--brief", "--json") }) }
	u.warm()
	title := fmt.Sprintf("`ls` with %d changed workspaces", count)
	results := []result{
		interleave(runs, changed, statuses).against(title+", each edited since", "a `git status` for each", 1),
		interleave(5*runs, unchanged, brief).against(title+", none edited since", "`ls --brief`", 2),
	}
	for i := range count {
		u.do("stop", task(i))
	}
	return append(results,
		interleave(5*runs, unchanged, brief).against("the same, all stopped", "`ls --brief`", 2),
		interleave(runs, changed, statuses).against("all stopped, each edited since", "a `git status` for each", 1))
}

// syncing takes one new commit in beneath a commit and staged, unstaged and untracked work.
func syncing(l *lab, runs int) []result {
	const work = `echo edit >>src/go.mod; git commit -qam Work
		echo edit >>src/all.bash; git add src/all.bash; echo edit >>src/make.bash; echo new >notes.txt`
	repo := l.scratch()
	l.run("", "git", "clone", "-q", l.corpus(), repo)
	u, tree := l.user(repo, noSpares), l.plain(repo)
	target := l.run(repo, "git", "branch", "--show-current")
	u.settled("task")
	u.sh("task", work)
	l.run(tree, "sh", "-ec", work)
	trial := func(tree string, sync func()) trial {
		return func(i int) time.Duration {
			edit(repo, i)
			l.run(repo, "git", "commit", "-qam", "Meanwhile")
			settle()
			took := timed(sync)
			l.run(tree, "cmp", edited, filepath.Join(repo, edited))
			return took
		}
	}
	ours := trial(u.do("path", "task"), func() { u.do("sync", "task") })
	plain := trial(tree, func() {
		l.run(tree, "git", "stash", "-qu")
		l.run(tree, "git", "rebase", "-q", target)
		l.run(tree, "git", "stash", "pop", "-q", "--index")
	})
	return []result{interleave(runs, ours, plain).against("`sync`", "`git stash -u`, `rebase` and `stash pop`", 1)}
}
