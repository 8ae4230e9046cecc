// Command bench measures berth against what people use without it. It builds
// the binary and drives it from outside, as a user or an MCP client would. Each
// baseline takes turns with berth in the same run, so only the ratios are meant
// to carry over to another machine.
//
//	go run ./internal/dev/bench [-runs N] [-dir DIR] [ROW...]
//
// A ROW is a name that -list shows, or the start of some. The result is a
// Markdown table, and the exit status is 1 if a target was missed.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
)

// A row is one experiment, which may give several results.
type row struct {
	name string
	// runs is how many samples it takes unless told otherwise.
	runs int
	run  func(l *lab, runs int) []result
}

func rows() []row {
	return []row{
		{"new-warm", 9, newWarm},
		{"new-carried", 5, newCarried},
		{"new-setup", 5, newSetUp},
		{"new-cold", 7, newCold},
		{"first-test", 5, firstTest},
		{"rounds", 3, rounds},
		{"fork", 9, fork},
		{"fork-build", 3, forkBuild},
		{"rm", 9, remove},
		{"checkpoint", 41, checkpoint},
		{"restore", 41, restore},
		{"bash", 101, bash},
		{"exec", 101, execute},
		{"proxy", 9, proxying},
		{"attach", 201, attachEcho},
		{"idle-agents", 1, idleAgents},
		{"grep", 21, grep},
		{"ls", 9, listing},
		{"sync", 9, syncing},
		{"build", 3, build},
		{"merge-queue", 3, mergeQueue},
		{"scale-steps", 41, scaleSteps},
		{"scale-trees", 3, scaleTrees},
		{"scale-live", 1, scaleLive},
		{"scale-ls", 41, scaleList},
	}
}

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run() error {
	var (
		runs   = flag.Int("runs", 0, "samples for each row, in place of its own number")
		dir    = flag.String("dir", os.TempDir(), "a directory on the file system to measure")
		binary = flag.String("berth", "", "the binary to measure, in place of a new build")
		corpus = flag.String("corpus", "", "a repository to clone, in place of one made from GOROOT")
		list   = flag.Bool("list", false, "list the rows")
	)
	flag.Parse()
	chosen, err := choose(flag.Args())
	if err != nil {
		return err
	}
	if *list {
		for _, r := range chosen {
			fmt.Println(r.name)
		}
		return nil
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	l := &lab{ctx: ctx, berth: *binary, origin: *corpus}
	l.dir, err = os.MkdirTemp(*dir, "berth-bench-")
	if err != nil {
		return err
	}
	defer removeAll(l.dir)
	if err := l.attempt(l.open); err != nil {
		return err
	}
	fmt.Printf("%s\n\n%s", l.machine, tableHead)
	var problems []error
	for _, r := range chosen {
		if *runs > 0 {
			r.runs = *runs
		}
		err := l.attempt(func() {
			for _, result := range r.run(l, r.runs) {
				fmt.Println(result)
				if result.missed() {
					problems = append(problems, fmt.Errorf("missed: %s", result.title))
				}
			}
		})
		if ctx.Err() != nil {
			return ctx.Err()
		} else if err != nil {
			problems = append(problems, fmt.Errorf("%s: %w", r.name, err))
		}
	}
	return errors.Join(problems...)
}

func choose(prefixes []string) ([]row, error) {
	all := rows()
	for _, prefix := range prefixes {
		if !slices.ContainsFunc(all, func(r row) bool { return strings.HasPrefix(r.name, prefix) }) {
			return nil, fmt.Errorf("no row starts with %q; -list shows them", prefix)
		}
	}
	return slices.DeleteFunc(all, func(r row) bool {
		return len(prefixes) > 0 && !slices.ContainsFunc(prefixes, func(prefix string) bool {
			return strings.HasPrefix(r.name, prefix)
		})
	}), nil
}
