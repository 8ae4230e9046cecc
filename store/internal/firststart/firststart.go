// Package firststart tests that processes can race to open a new database.
package firststart

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"testing"
	"time"

	"github.com/berth/berth/store"
)

const (
	racerEnv  = "BERTH_TEST_RACER"
	processes = 8
)

// Race runs copies of the calling top-level test. In each round they all open
// one database that fresh has returned, at once, and create a record in it.
func Race[S store.Store](t *testing.T, fresh func() string, open func(context.Context, string) (S, error)) {
	if id := os.Getenv(racerEnv); id != "" {
		for databases := bufio.NewScanner(os.Stdin); databases.Scan(); {
			fmt.Println(enter(t.Context(), open, databases.Text(), id))
		}
		return
	}
	rounds := 4
	if os.Getenv("BERTH_TEST_LONG") != "" {
		rounds = 80
	}
	var (
		orders  []io.Writer
		answers []*bufio.Scanner
	)
	for i := range processes {
		in, out := start(t, strconv.Itoa(i))
		orders, answers = append(orders, in), append(answers, bufio.NewScanner(out))
	}
	for range rounds {
		database := fresh()
		for _, order := range orders {
			fmt.Fprintln(order, database)
		}
		for _, answer := range answers {
			if !answer.Scan() || answer.Text() != fmt.Sprint(nil) {
				t.Fatalf("a process failed: %s", answer.Text())
			}
		}
		s, err := open(t.Context(), database)
		if err != nil {
			t.Fatal(err)
		}
		records, _, err := s.List(t.Context(), store.Query{})
		_ = s.Close()
		if err != nil || len(records) != processes {
			t.Fatalf("found %d of %d records: %v", len(records), processes, err)
		}
	}
}

func start(t *testing.T, id string) (io.Writer, io.Reader) {
	racer := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	racer.Env = append(os.Environ(), racerEnv+"="+id)
	in, err := racer.StdinPipe()
	if err != nil {
		t.Fatal(err)
	}
	out, err := racer.StdoutPipe()
	if err != nil {
		t.Fatal(err)
	}
	if err := racer.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = racer.Wait() })
	return in, out
}

func enter[S store.Store](
	ctx context.Context, open func(context.Context, string) (S, error), database, id string,
) error {
	s, err := open(ctx, database)
	if err != nil {
		return err
	}
	defer s.Close()
	_, err = s.Create(ctx, store.Record{Key: store.Key{ID: id}, Name: id}, store.Holder{ID: id, TTL: time.Hour}, 0)
	return err
}
