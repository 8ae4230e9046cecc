package main

import (
	"fmt"
	"path/filepath"
	"strings"
)

// dependencyFiles is the size of a front-end project's node_modules.
const dependencyFiles = 30_000

func (l *lab) once(name string, build func(dir string)) string {
	if l.made[name] == "" {
		dir := filepath.Join(l.dir, name)
		removeAll(dir)
		build(dir)
		// Git reads every file that is as young as the index, at each status.
		l.run(dir, "sh", "-c", "sleep 1; git update-index -q --really-refresh --force-write-index")
		settle()
		l.made[name] = dir
	}
	return l.made[name]
}

func (l *lab) commit(dir string) {
	l.run(dir, "git", "add", "-A")
	l.run(dir, "git", "-c", "gc.auto=0", "commit", "-qm", "Corpus")
}

func (l *lab) files(repo string) []string { return strings.Split(l.run(repo, "git", "ls-files"), "\n") }

// corpus is Go's own source as one commit, packed as a clone would be.
func (l *lab) corpus() string {
	return l.once("corpus", func(dir string) {
		if l.origin != "" {
			l.run("", "git", "clone", "-q", l.origin, dir)
			return
		}
		l.run("", "git", "init", "-q", "-b", "main", dir)
		l.run(l.run("", "go", "env", "GOROOT"), "cp", "-RL", "src", "test", "api", dir)
		l.run(dir, "chmod", "-R", "u+w", ".")
		l.commit(dir)
		l.run(dir, "git", "gc", "-q")
	})
}

// tenfold has the corpus, and nine copies of it.
func (l *lab) tenfold() string {
	return l.once("tenfold", func(dir string) {
		l.run("", "git", "clone", "-q", l.corpus(), dir)
		for i := range 9 {
			l.run(dir, "git", "read-tree", "-u", fmt.Sprintf("--prefix=copy%d/", i), "HEAD")
		}
		l.run(dir, "git", "commit", "-qm", "Copies")
	})
}

func (l *lab) small() string {
	return l.once("small", func(dir string) {
		l.run("", "git", "init", "-q", "-b", "main", dir)
		for i := range 50 {
			write(filepath.Join(dir, fmt.Sprintf("src/%d/file%d.txt", i%5, i)), strings.Repeat("text\n", 100))
		}
		l.commit(dir)
	})
}

// withDependencies is the corpus with an ignored node_modules in the checkout.
func (l *lab) withDependencies() string {
	return l.once("carried", func(dir string) {
		l.project(dir, nil)
		l.run(dir, "sh", "install.sh")
	})
}

// withSetUp is the corpus with a contract whose set-up makes node_modules.
func (l *lab) withSetUp() string {
	return l.once("setup", func(dir string) {
		l.project(dir, map[string]string{"berth.toml": `[[setup]]
run = "sh install.sh"
inputs = ["package-lock.json"]
outputs = ["node_modules"]
`})
	})
}

func (l *lab) project(dir string, files map[string]string) {
	l.run("", "git", "clone", "-q", l.corpus(), dir)
	write(filepath.Join(dir, ".gitignore"), "node_modules/\n")
	write(filepath.Join(dir, "package-lock.json"), "{}\n")
	write(filepath.Join(dir, "install.sh"), fmt.Sprintf(`body=$(printf '%%02000d' 0)
for p in $(seq %d); do
	mkdir -p node_modules/p$p/lib node_modules/p$p/dist
	for f in $(seq 15); do
		echo "// $p $f $body" >node_modules/p$p/lib/$f.js
		echo "// $f $p $body" >node_modules/p$p/dist/$f.js
	done
done
`, dependencyFiles/30))
	for name, content := range files {
		write(filepath.Join(dir, name), content)
	}
	l.commit(dir)
}

// worktree adds a plain linked worktree, and returns a way to remove it.
func (l *lab) worktree(repo, path string) (remove func()) {
	l.run(repo, "git", "worktree", "add",
		"-q", "-b", "plain-"+filepath.Base(filepath.Dir(path))+"-"+filepath.Base(path), path)
	return func() { l.run(repo, "git", "worktree", "remove", "--force", path) }
}

// plain returns a worktree that lasts for the row, with a settled index.
func (l *lab) plain(repo string) string {
	path := filepath.Join(l.scratch(), "tree")
	l.worktree(repo, path)
	l.run(path, "sh", "-c", "sleep 1; git update-index -q --really-refresh --force-write-index")
	return path
}
