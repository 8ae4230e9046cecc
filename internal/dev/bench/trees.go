package main

import (
	"fmt"
	"path/filepath"
	"strconv"
	"time"
)

const (
	addTitle = "`git worktree add`"
	fewEdits = "echo edit >>src/go.mod; echo edit >>src/all.bash; echo new >notes.txt"
)

func task(i int) string { return "task" + strconv.Itoa(i) }

// addWorktree times git worktree add, and then more if it is given.
func (l *lab) addWorktree(repo string, more func(path string)) trial {
	dir := l.scratch()
	return func(i int) time.Duration {
		path, began := filepath.Join(dir, task(i)), time.Now()
		defer settle()
		defer l.worktree(repo, path)()
		if more != nil {
			more(path)
		}
		return time.Since(began)
	}
}

// create times new, which returns a sandbox that is running. Check is a script
// that must then succeed in it.
func (u *user) create(check string) trial {
	return func(i int) time.Duration {
		u.warm()
		took := timed(func() { u.do("new", task(i)) })
		u.sh(task(i), check)
		u.do("rm", task(i))
		u.warm()
		return took
	}
}

func (u *user) sparesOnDisk(title string) result {
	trees := get(filepath.Glob(filepath.Join(u.home, "trees", "*")))
	return figure(title, megabytes(trees[0]), "MB", 0)
}

func newWarm(l *lab, runs int) []result {
	u := l.user(l.corpus(), "")
	return []result{
		interleave(runs, u.create("test -s src/go.mod"), l.addWorktree(u.repo, nil)).against("`new` with a spare",
			addTitle, 1.0/15),
		u.sparesOnDisk("disk for one spare"),
	}
}

func newCold(l *lab, runs int) []result {
	u := l.user(l.corpus(), noSpares)
	return []result{
		interleave(runs, u.create("test -s src/go.mod"), l.addWorktree(u.repo, nil)).against("`new`, cold",
			addTitle, 1.15),
	}
}

func newCarried(l *lab, runs int) []result {
	return newWithDependencies(l, runs, l.withDependencies(), "carried from the checkout")
}

func newSetUp(l *lab, runs int) []result {
	return newWithDependencies(l, runs, l.withSetUp(), "from cached set-up")
}

func newWithDependencies(l *lab, runs int, repo, how string) []result {
	const check, baseline = "test -s node_modules/p1000/lib/15.js", addTitle + " and `cp -a`"
	modules := filepath.Join(l.withDependencies(), "node_modules")
	copying := func() trial { return l.addWorktree(repo, func(path string) { l.run("", "cp", "-a", modules, path) }) }
	warm := l.user(repo, "")
	results := []result{
		interleave(runs, warm.create(check), copying()).against("`new` with a spare, 30,000 files "+how,
			baseline, 1.0/40),
		warm.sparesOnDisk("disk for one such spare"),
	}
	cold := l.user(repo, noSpares)
	return append(results, interleave(runs, cold.create(check), copying()).against("the same, cold", baseline, 0))
}

func rounds(l *lab, runs int) []result {
	const count = 20
	u, dir := l.user(l.corpus(), ""), l.scratch()
	var wall, cpu pair
	for run := range runs {
		u.warm()
		daemon := u.daemon()
		before := cpuOfCommands() + cpuOf(daemon)
		wall.ours.add(timed(func() {
			for i := run * count; i < (run+1)*count; i++ {
				u.do("new", task(i))
				u.sh(task(i), fewEdits)
				u.do("rm", "--force", task(i))
			}
		}))
		u.do("warm")
		cpu.ours.add(cpuOfCommands() + cpuOf(daemon) - before)

		settle()
		before = cpuOfCommands()
		wall.theirs.add(timed(func() {
			for i := run * count; i < (run+1)*count; i++ {
				path := filepath.Join(dir, task(i))
				remove := l.worktree(u.repo, path)
				l.run(path, "sh", "-ec", fewEdits)
				remove()
			}
		}))
		cpu.theirs.add(cpuOfCommands() - before)
	}
	return []result{
		wall.against(fmt.Sprintf("%d rounds of `new`, edit, `rm`", count), addTitle+" and `remove`", 1.0/8),
		cpu.against("their CPU time, with background work", "the same", 1.0/4),
	}
}

func (u *user) fork() trial {
	u.do("new", "source")
	return func(i int) time.Duration {
		u.sh("source", fewEdits)
		u.warm()
		took := timed(func() { u.do("fork", "source", "fork-"+task(i)) })
		u.sh("fork-"+task(i), "test -s notes.txt")
		u.do("rm", "--force", "fork-"+task(i))
		u.warm()
		return took
	}
}

func fork(l *lab, runs int) []result {
	u := l.user(l.corpus(), "")
	return []result{
		interleave(runs, u.fork(), l.addWorktree(u.repo, nil)).against("`fork` with a spare, after three edits",
			addTitle, 1.0/10),
	}
}

func (u *user) remove() trial {
	return func(i int) time.Duration {
		u.do("new", "rm-"+task(i))
		u.sh("rm-"+task(i), "true")
		u.warm()
		defer u.warm()
		return timed(func() { u.do("rm", "rm-"+task(i)) })
	}
}

func remove(l *lab, runs int) []result {
	u, dir := l.user(l.corpus(), ""), l.scratch()
	plain := func(i int) time.Duration {
		path := filepath.Join(dir, task(i))
		l.worktree(u.repo, path)
		settle()
		defer settle()
		return timed(func() { l.run(u.repo, "git", "worktree", "remove", path) })
	}
	return []result{interleave(runs, u.remove(), plain).against("`rm`", "`git worktree remove`", 1.0/5)}
}
