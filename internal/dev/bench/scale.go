package main

import (
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"github.com/berth/berth/store"
	"github.com/berth/berth/store/sqlite"
)

const onceTitle = "the same on the corpus"

func scaleSteps(l *lab, runs int) []result {
	large, usual := l.user(l.tenfold(), noSpares), l.user(l.corpus(), noSpares)
	a, b := large.settled("task"), usual.settled("task")
	return []result{
		interleave(runs, a.checkpoint(), b.checkpoint()).against("Checkpoint, ten times the files", onceTitle, 1.5),
		interleave(runs, a.restore(), b.restore()).against("Restore, ten times the files", onceTitle, 1.5),
		interleave(runs, large.execute, usual.execute).against("`exec`, ten times the files", onceTitle, 1.5),
	}
}

func scaleTrees(l *lab, runs int) []result {
	large, usual := l.user(l.tenfold(), ""), l.user(l.corpus(), "")
	return []result{
		interleave(runs, large.create("true"), usual.create("true")).against("`new` with a spare, ten times the files",
			onceTitle, 10),
		interleave(runs, large.remove(), usual.remove()).against("`rm`, ten times the files", onceTitle, 10),
		interleave(runs, large.fork(), usual.fork()).against("`fork`, ten times the files", onceTitle, 10),
	}
}

func scaleLive(l *lab, _ int) []result {
	const count, idle = 100, 30 * time.Second
	u := l.user(l.small(), "")
	for i := range count {
		u.do("new", task(i))
		u.sh(task(i), "echo edit >notes.txt")
	}
	u.warm()
	daemon := u.daemon()
	expect(len(family(daemon)) > count, "only %d guests are running", len(family(daemon))-1)
	memory, before := memoryOf(daemon), cpuOf(daemon)
	l.run("", "sleep", fmt.Sprint(idle.Seconds()))
	return []result{
		figure(fmt.Sprintf("memory (PSS) for each of %d live workspaces, the daemon's included", count),
			memory/count, "MB", 15),
		figure("their CPU time together, for each idle second",
			(cpuOf(daemon)-before).Seconds()*1000/idle.Seconds(), "ms", 5),
	}
}

func scaleList(l *lab, runs int) []result {
	listing := func(records int) trial {
		u := l.user(l.small(), noSpares)
		u.do("new", fmt.Sprint("first-", records))
		u.do("daemon", "stop")
		u.multiply(records)
		return func(int) time.Duration {
			var page string
			took := timed(func() { page = u.do("ls", "--brief") })
			expect(strings.Count(page, "\n") >= 100, "the page is short:\n%s", page)
			return took
		}
	}
	return []result{
		interleave(runs, listing(10_000), listing(100)).against("`ls --brief` with 10,000 records, one page",
			"the same with 100", 2),
	}
}

// multiply copies the one record in the store until there are count.
func (u *user) multiply(count int) {
	db := get(sqlite.Open(u.ctx, filepath.Join(u.home, "berth.db")))
	defer db.Close()
	records, _, err := db.List(u.ctx, store.Query{Tenant: "default", Limit: 1})
	must(err)
	for i := 1; i < count; i++ {
		r := records[0]
		r.ID, r.Name = fmt.Sprintf("%012d", i), task(i)
		get(db.Create(u.ctx, r, store.Holder{ID: "bench", TTL: time.Millisecond}, 0))
	}
}
