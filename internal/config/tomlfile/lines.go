package tomlfile

import (
	"strconv"
	"strings"

	"github.com/pelletier/go-toml/v2/unstable"
)

// line returns where a key or the nearest table around it is set, or zero.
func (f File) line(key string) int {
	var parser unstable.Parser
	parser.Reset(f.clean())
	finder := finder{want: key + ".", entries: map[string]int{}}
	table := ""
	for parser.NextExpression() {
		switch e := parser.Expression(); e.Kind {
		case unstable.Table, unstable.ArrayTable:
			table = finder.key("", e)
		case unstable.KeyValue:
			finder.value(finder.key(table, e), e.Value())
		}
	}
	if finder.matched == 0 {
		return 0
	}
	return parser.Shape(finder.at).Start.Line
}

// keys counts the parts of every key, as far as the text is well formed.
func (f File) keys() (n int) {
	var count func(*unstable.Node)
	count = func(node *unstable.Node) {
		if node.Kind == unstable.Key {
			n++
		}
		for children := node.Children(); children.Next(); {
			count(children.Node())
		}
	}
	var parser unstable.Parser
	for parser.Reset(f.clean()); n <= maxKeys && parser.NextExpression(); {
		count(parser.Expression())
	}
	return n
}

// finder looks for the longest prefix of a key. Its paths end in a dot.
type finder struct {
	want string
	// entries counts the entries of each array of tables so far.
	entries map[string]int
	matched int
	at      unstable.Range
}

func (f *finder) see(path string, at unstable.Range) {
	if len(path) > f.matched && at.Length > 0 && strings.HasPrefix(f.want, path) {
		f.matched, f.at = len(path), at
	}
}

// key returns the path of a header, or of a key within the table at path.
func (f *finder) key(path string, e *unstable.Node) string {
	for parts := e.Key(); parts.Next() && len(path) <= len(f.want); {
		part := parts.Node()
		path += string(part.Data) + "."
		if e.Kind == unstable.ArrayTable && parts.IsLast() {
			f.entries[path]++
		}
		if n := f.entries[path]; n > 0 {
			f.see(path, part.Raw)
			path += strconv.Itoa(n-1) + "."
		}
		f.see(path, part.Raw)
	}
	return path
}

func (f *finder) value(path string, v *unstable.Node) {
	if !strings.HasPrefix(f.want, path) {
		return
	}
	f.see(path, v.Raw)
	for i, children := 0, v.Children(); children.Next(); i++ {
		if child := children.Node(); child.Kind == unstable.KeyValue {
			f.value(f.key(path, child), child.Value())
		} else {
			f.value(path+strconv.Itoa(i)+".", child)
		}
	}
}
