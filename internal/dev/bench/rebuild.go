package main

import (
	"fmt"
	"path/filepath"
	"strings"
	"time"
)

// crates is a Cargo workspace with no dependency to download.
func (l *lab) crates() string {
	const count, functions = 8, 200
	return l.once("crates", func(dir string) {
		l.run("", "git", "init", "-q", "-b", "main", dir)
		write(filepath.Join(dir, ".gitignore"), "target\n")
		write(filepath.Join(dir, "Cargo.toml"), "[workspace]\nmembers = [\"c*\"]\nresolver = \"2\"\n")
		for i := range count {
			name := fmt.Sprint("c", i)
			var code strings.Builder
			for f := range functions {
				fmt.Fprintf(&code, "pub fn f%d(v: &[u64]) -> Vec<u64> { v.iter().map(|x| x + %[1]d).collect() }\n", f)
			}
			write(filepath.Join(dir, name, "src", "lib.rs"), code.String())
			write(filepath.Join(dir, name, "Cargo.toml"),
				fmt.Sprintf("[package]\nname = %q\nversion = \"0.1.0\"\nedition = \"2021\"\n", name))
		}
		l.run(dir, "cargo", "generate-lockfile", "--offline")
		l.commit(dir)
	})
}

func forkBuild(l *lab, runs int) []result {
	const build = "cargo build --offline 2>&1"
	u := l.user(l.crates(), "")
	u.do("new", "source")
	u.sh("source", build)
	compiled := 0
	ours := func(i int) time.Duration {
		u.warm()
		defer func() { u.do("rm", "--force", task(i)) }()
		return timed(func() {
			u.do("fork", "source", task(i))
			compiled += strings.Count(u.sh(task(i), build), "Compiling")
		})
	}
	theirs := l.addWorktree(u.repo, func(path string) { l.run(path, "sh", "-ec", build) })
	times := interleave(runs, ours, theirs)
	return []result{
		times.against("`fork` and its first `cargo build`", addTitle+" and `cargo build`", 1.0/5),
		figure("what those builds compiled again", float64(compiled), "crates", 0.5),
	}
}
