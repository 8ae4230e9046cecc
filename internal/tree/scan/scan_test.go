package scan_test

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/dev/gittest"
	"github.com/berth/berth/internal/tree/scan"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func changes(t *testing.T, s *scan.Scanner) []scan.Record {
	t.Helper()
	records, err := s.Scan(t.Context(), scan.Request{})
	must(t, err)
	scan.Sort(records)
	return records
}

// settled waits until a file is old enough to have a stamp.
func settled(t *testing.T, path string) scan.Record {
	t.Helper()
	for {
		r, err := scan.Stat(path)
		must(t, err)
		if r.Stamp != 0 {
			return r
		}
		time.Sleep(10 * time.Millisecond)
	}
}

func TestFileIsReadOnlyWhenItsStampChanges(t *testing.T) {
	t.Parallel()
	root := gittest.Dir(t)
	path := filepath.Join(root, "a")
	gittest.Write(t, root, map[string]string{"a": "one"})
	known := settled(t, path)
	known.Path, known.Content = "a", "taken on trust"
	s := scan.New(scan.Options{Root: root}, []scan.Record{known}, nil)
	if got := changes(t, s); len(got) > 0 {
		t.Fatalf("an untouched file was read: %v", got)
	}

	before, err := os.Stat(path)
	must(t, err)
	gittest.Write(t, root, map[string]string{"a": "two"})
	must(t, os.Chtimes(path, before.ModTime(), before.ModTime()))
	settled(t, path)
	if got := changes(t, s); len(got) != 1 || got[0].Content == known.Content {
		t.Errorf("an edit that kept the size and mtime gave %v", got)
	}
}

func TestARebuildableDirectoryIsNotLookedInto(t *testing.T) {
	t.Parallel()
	root := gittest.Dir(t)
	gittest.Write(t, root, map[string]string{
		".gitignore": "node_modules\n", "node_modules/p/index.js": "1", "package.json": "",
	})
	found := changes(t, scan.New(scan.Options{Root: root, Worktrees: []scan.Worktree{{}}}, nil, nil))
	skipped := slices.ContainsFunc(found, func(r scan.Record) bool { return r.Skip == scan.Rebuildable })
	if !skipped || scan.Find(found, "node_modules/p").Kind != scan.Absent {
		t.Errorf("the scan found %v", found)
	}
}

func TestRewriteRefusesAFileThatChangedSinceTheScan(t *testing.T) {
	t.Parallel()
	root := gittest.Dir(t)
	gittest.Write(t, root, map[string]string{"a": "one"})
	s := scan.New(scan.Options{Root: root}, nil, nil)
	r, err := s.Rewrite([]scan.Edit{{Path: "a", From: changes(t, s)[0].Entry}})
	must(t, err)
	defer r.Close()
	must(t, r.Check())
	gittest.Write(t, root, map[string]string{"a": "two"})
	if err := r.Check(); !fault.Is(err, fault.StaleRead) {
		t.Errorf("got %v", err)
	}
}

func TestLinksAreNeverFollowed(t *testing.T) {
	t.Parallel()
	root, outside := gittest.Dir(t), gittest.Dir(t)
	gittest.Write(t, outside, map[string]string{"file": "outside"})
	must(t, os.Symlink(outside, filepath.Join(root, "dir")))
	s := scan.New(scan.Options{Root: root}, nil, nil)
	if got := changes(t, s); len(got) != 1 || got[0].Kind != scan.Link {
		t.Errorf("scanned %v", got)
	}

	var sent bytes.Buffer
	must(t, scan.SendFiles(&sent, root, []string{"dir/file"}))
	if _, _, err := scan.NextFile(&sent); !errors.Is(err, scan.ErrChanged) {
		t.Errorf("reading gave %v", err)
	}

	r, err := s.Rewrite([]scan.Edit{
		{Path: "dir/file", From: scan.Entry{Kind: scan.File}}, {Path: "dir/new", To: scan.Entry{Kind: scan.Dir}},
	})
	must(t, err)
	defer r.Close()
	left, err := r.Commit()
	must(t, err)
	if entries, _ := os.ReadDir(outside); len(entries) != 1 || entries[0].Name() != "file" ||
		!slices.Equal(left, []string{"dir/new"}) {
		t.Errorf("outside has %v, and %q were left", entries, left)
	}
}

func TestMalformedListsAreRefused(t *testing.T) {
	t.Parallel()
	good := scan.Encode([]scan.Record{
		{Path: "a/\xff", Entry: scan.Entry{Kind: scan.File, Size: 1 << 40, Content: "id"}, Stamp: 7},
	})
	if records, err := scan.Decode(string(good)); err != nil || !bytes.Equal(scan.Encode(records), good) {
		t.Fatalf("got %v, %v", records, err)
	}
	var bad [][]byte
	for size := 1; size < len(good); size++ {
		bad = append(bad, good[:size])
	}
	for _, path := range []string{"", "/a", "../a", "a/../b", "a//b", "a\x00"} {
		bad = append(bad, scan.Encode([]scan.Record{{Path: path}}))
	}
	for _, entry := range []scan.Entry{{Kind: 9}, {Skip: 9}, {Size: -1}} {
		bad = append(bad, scan.Encode([]scan.Record{{Path: "a", Entry: entry}}))
	}
	for _, data := range bad {
		if _, err := scan.Decode(string(data)); !fault.Is(err, fault.Damaged) {
			t.Errorf("%q: got %v", data, err)
		}
	}
}

func TestFileThatIsCutOffIsNotTakenForWhole(t *testing.T) {
	t.Parallel()
	root := gittest.Dir(t)
	gittest.Write(t, root, map[string]string{"a": "content"})
	var sent bytes.Buffer
	must(t, scan.SendFiles(&sent, root, []string{"a"}))
	for size := 8; size < sent.Len(); size++ {
		content, _, err := scan.NextFile(bytes.NewReader(sent.Bytes()[:size]))
		must(t, err)
		if _, err := io.ReadAll(content); !errors.Is(err, io.ErrUnexpectedEOF) {
			t.Errorf("after %d bytes: %v", size, err)
		}
	}
}

func TestPartialScanKeepsTheIgnoreRulesAndHidesNothingFromTheNext(t *testing.T) {
	t.Parallel()
	root := gittest.Dir(t)
	gittest.Write(t, root, map[string]string{
		".gitignore": "node_modules/\n", "web/node_modules/.package-lock.json": "", "web/.env": "", "other": "",
	})
	base := []scan.Record{{Path: "web", Entry: scan.Entry{Kind: scan.Dir, Mode: 0o755}}}
	s := scan.New(scan.Options{Root: root, Watches: 10}, base, nil)
	defer s.Close()
	got, err := s.Scan(t.Context(), scan.Request{Partial: true, Paths: []string{"web/node_modules"}})
	must(t, err)
	if !slices.ContainsFunc(got, func(r scan.Record) bool { return r.Skip == scan.Rebuildable }) ||
		slices.ContainsFunc(got, func(r scan.Record) bool { return r.Kind == scan.File }) {
		t.Errorf("got %v", got)
	}
	var rest []string
	for _, r := range changes(t, s) {
		rest = append(rest, r.Path)
	}
	if !slices.Equal(rest, []string{".gitignore", "other", "web/.env"}) {
		t.Errorf("the next scan found %q", rest)
	}
}

func TestDirectoryIsListedWheneverItMayHaveOtherEntries(t *testing.T) {
	t.Parallel()
	root := gittest.Dir(t)
	gittest.Write(t, root, map[string]string{
		"a/x": "", "a.txt": "", "a/b/y": "", "extra/known": "", "extra/unknown": "", "wrong/z": "",
	})
	settled(t, filepath.Join(root, "wrong/z"))
	for scan.Stamp(filepath.Join(root, "a"), time.Now()) == 0 ||
		scan.Stamp(filepath.Join(root, "extra"), time.Now()) == 0 {
		time.Sleep(10 * time.Millisecond)
	}
	base := slices.DeleteFunc(changes(t, scan.New(scan.Options{Root: root, Watches: -1}, nil, nil)),
		func(r scan.Record) bool { return r.Path == "extra/unknown" || r.Skip != scan.Held })
	scan.StampListings(root, base)
	if scan.Find(base, "a").Stamp == 0 {
		t.Fatal("a directory that is as its records say has no stamp")
	}
	s := scan.New(scan.Options{Root: root, Watches: -1}, base, []scan.Record{{Path: "wrong/z"}})
	expect := func(want ...string) {
		t.Helper()
		var got []string
		for _, r := range changes(t, s) {
			if before := scan.Find(base, r.Path); r.Entry != before.Entry || r.Path == "wrong/z" {
				got = append(got, r.Path)
			}
		}
		if !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	expect("extra/unknown", "wrong/z")
	gittest.Write(t, root, map[string]string{"a/b/new": ""})
	must(t, os.Remove(filepath.Join(root, "a/x")))
	settled(t, filepath.Join(root, "a/b/new"))
	expect("a/b/new", "a/x")
}

func TestOnlyCleanPathsAreDecoded(t *testing.T) {
	t.Parallel()
	for path, clean := range map[string]bool{
		"a": true, "...": true, ".a/..b/c.": true, "a/.b": true,
		"": false, ".": false, "..": false, "/a": false, "a/": false, "a//b": false, "a/./b": false, "a/..": false,
		"../a": false, "a\x00": false,
	} {
		if _, err := scan.Decode(string(scan.Encode([]scan.Record{{Path: path}}))); (err == nil) != clean {
			t.Errorf("%q gave %v", path, err)
		}
	}
}
