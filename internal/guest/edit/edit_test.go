package edit

import (
	"strings"
	"testing"

	"github.com/berth/berth/fault"
)

func TestReplaceKeepsEveryByteOutsideTheChange(t *testing.T) {
	for name, c := range map[string]struct{ file, old, replacement, want string }{
		"CRLF and a BOM":   {bom + "a\r\nb\r\nc\r\n", "a\nb", "a\nx\nb", bom + "a\r\nx\r\nb\r\nc\r\n"},
		"CRLF in the call": {"a\nb\n", "a\r\nb", "x\r\ny", "x\ny\n"},
		"mixed endings":    {"a\nb\r\nc\n", "a\nb\nc", "a\nb\nx\nc", "a\nb\r\nx\nc\n"},
		"unended line":     {"a\r\nb", "b", "b\nc", "a\r\nb\r\nc"},
		"removed line":     {"a\r\nb\r\nc\r\n", "b\n", "", "a\r\nc\r\n"},
		"endings as asked": {"a\r\nb\r\n", "a\r\n", "a\n", "a\nb\r\n"},
		"Windows-1252":     {"caf\xe9\nx = 1\n\xfc\n", "x = 1", "x = 2", "caf\xe9\nx = 2\n\xfc\n"},
		"one accent":       {"é\n", "é", "è", "è\n"},
		"empty file":       {"", "", "x", "x"},
	} {
		if got, err := Replace(c.file, c.old, c.replacement, false); err != nil || got.Text != c.want {
			t.Errorf("%s: got %q, %v", name, got.Text, err)
		}
	}
	if got, _ := Replace("a\r\nb\na", "a", "a\nz", true); got.Text != "a\r\nz\r\nb\na\nz" || got.Changes != 2 {
		t.Errorf("all: got %+v", got)
	}
}

func TestReplaceRefusesToGuess(t *testing.T) {
	for name, c := range map[string]struct {
		file, old, replacement string
		code                   fault.Code
		says                   string
	}{
		"wrong indentation": {"x\n\tif a {\n\t\tb()\n", "  if a {\n    b()", "c", fault.NotFound,
			"white space differs from:\n     2\t\tif a {\n     3\t\t\tb()"},
		"a typo": {"x\nreturn total(items)\n", "return totals(items)", "c", fault.NotFound,
			"     2\treturn total(items)"},
		"twice":            {"a\nb\n\na\n", "a", "c", fault.Invalid, "lines 1, 4"},
		"overlapping":      {"aaa", "aa", "c", fault.Invalid, "more than once"},
		"unknown encoding": {"caf\xe9 x", "x", "ü", fault.Unsupported, "not UTF-8"},
		"binary":           {"a\x00b", "a", "c", fault.Unsupported, "binary"},
		"no old text":      {"a", "", "c", fault.Invalid, "Write"},
	} {
		_, err := Replace(c.file, c.old, c.replacement, false)
		if f := fault.From(err); f == nil || f.Code != c.code || !strings.Contains(f.Message+f.Hint, c.says) {
			t.Errorf("%s: got %+v", name, *f)
		}
	}
}

func patched(file, hunks string) (Outcome, error) {
	files, err := ParsePatch("*** Begin Patch\n*** Update File: f\n" + hunks + "\n*** End Patch\n")
	if err != nil {
		return Outcome{}, err
	}
	return ApplyHunks(file, files[0].Hunks)
}

func TestHunksApply(t *testing.T) {
	for name, c := range map[string]struct{ file, hunks, want string }{
		"anchored":        {"f():\n x\ng():\n x\n", "@@ g():\n- x\n+ y", "f():\n x\ng():\n y\n"},
		"anchor twice":    {"f():\n x\n y\n", "@@ f():\n- x\n@@ f():\n- y", "f():\n"},
		"anchor repeated": {"f():\n x\n", "@@ f():\n f():\n- x", "f():\n"},
		"blank context":   {"a\n\nb\n", " a\n\n-b\n+c\n", "a\n\nc\n"},
		"CRLF and a BOM":  {bom + "a\r\nb", "@@\n a\n b\n+c", bom + "a\r\nb\r\nc"},
		"end of file":     {"x\ny\nx\n", "@@\n-x\n+z\n*** End of File", "x\ny\nz\n"},
		"appended":        {"a\n", "@@\n+b", "a\nb\n"},
		"each in turn":    {"x\nx\n", "@@\n-x\n+1\n@@\n-x\n+2", "1\n2\n"},
		"unified header":  {"a\n", "@@ -1,1 +1,1 @@\n-a\n+b", "b\n"},
	} {
		if got, err := patched(c.file, c.hunks); err != nil || got.Text != c.want || got.Notes != nil {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
	if got, _ := patched("a  \nb\n", " a\n-b\n+c"); got.Text != "a  \nc\n" || len(got.Notes) != 1 {
		t.Errorf("tolerance is not disclosed: %+v", got)
	}
	for _, hunks := range []string{"-w\n+y", "@@ nowhere\n+y", "@@\n- y\n@@\n-z", "y", "@@"} {
		if got, err := patched("z\nx\n y\nx\n", hunks); err == nil {
			t.Errorf("%q gave %q", hunks, got.Text)
		}
	}
}

func FuzzPatch(f *testing.F) {
	f.Add("a\r\nb\n", "*** Begin Patch\n*** Update File: f\n*** Move to: g\n@@ a\n-b\n+c\n*** End of File\n"+
		"*** Add File: h\n+x\n*** Delete File: i\n*** End Patch")
	f.Add("a\n\nb", "<<'EOF'\n*** Begin Patch\n*** Update File: f\n a\n\n-b\n@@\n+c\n*** End Patch\nEOF")
	f.Fuzz(func(t *testing.T, file, patch string) {
		files, err := ParsePatch(patch)
		if err != nil && !fault.Is(err, fault.Invalid) && !fault.Is(err, fault.Limit) {
			t.Fatal(err)
		}
		file += "\n"
		for _, p := range files {
			want, slack := strings.Count(file, "\n"), 0
			for _, h := range p.Hunks {
				if _, had := withoutLastBlank(h.Lines); had {
					slack++
				}
				for _, line := range h.Lines {
					want += map[byte]int{'+': 1, '-': -1}[line[0]]
				}
			}
			got, err := ApplyHunks(file, p.Hunks)
			if n := strings.Count(got.Text, "\n"); err == nil && (n < want || n > want+slack) {
				t.Fatalf("got %q, want %d lines", got.Text, want)
			}
		}
	})
}

func FuzzReplaceAgreesWithPlainReplacement(f *testing.F) {
	f.Add("a\r\nb\nab", "a\nb", "x\ny")
	f.Fuzz(func(t *testing.T, file, old, replacement string) {
		got, err := Replace(file, old, replacement, true)
		if all := toLF(file) + toLF(old) + toLF(replacement); err != nil || strings.Contains(all, "\r") ||
			strings.Contains(all, bom) || toLF(old) == toLF(replacement) {
			return
		}
		if want := strings.ReplaceAll(toLF(file), toLF(old), toLF(replacement)); toLF(got.Text) != want && old != "" {
			t.Fatalf("got %q, want %q", got.Text, want)
		}
	})
}
