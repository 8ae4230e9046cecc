package personal

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/pelletier/go-toml/v2"
	"github.com/tailscale/hujson"

	"github.com/berth/berth/internal/config/profile"
)

// object is a table of JSON or TOML. The agents add keys in each release, and all of
// them must survive, so it has no fixed fields.
type object = map[string]any

// document is a file of settings.
type document struct {
	// source says where it is from, in messages and by its extension.
	source, setting string
	text            []byte
	root            object
	// vars are those that its commands can use besides HOME, such as a plug-in's root.
	vars map[string]string
	// foreign says that the user did not write it, so it cannot bring the host's files in.
	foreign bool
	// fixed says that the agent reads the original, so changing it has no effect.
	fixed bool
	// guarded says that it defines a guard.
	guarded bool
}

func lazy(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
}

// parse reads TOML, or else JSON that may have comments.
func parse(source string, text []byte) (*document, error) {
	d := &document{source: source, text: bytes.TrimPrefix(text, []byte("\ufeff"))}
	var err error
	switch {
	case len(bytes.TrimSpace(d.text)) == 0:
	case filepath.Ext(source) == ".toml":
		err = toml.Unmarshal(d.text, &d.root)
	default:
		var plain []byte
		plain, err = hujson.Standardize(append(slices.Clone(d.text), '\n'))
		if err == nil {
			decoder := json.NewDecoder(bytes.NewReader(plain))
			decoder.UseNumber()
			err = decoder.Decode(&d.root)
		}
	}
	if d.root == nil {
		d.root = object{}
	}
	if err != nil {
		// The parser's own message may quote a credential.
		return d, fmt.Errorf("%s cannot be parsed%s", source, position().FindString(err.Error()))
	}
	return d, nil
}

var position = lazy(`: line \d+, column \d+`)

// load returns an empty document for a file that does not exist.
func load(source string) (*document, error) {
	text, err := readText(source)
	d, invalid := parse(source, text)
	if err != nil {
		return d, err
	}
	return d, invalid
}

func (p *planner) readDocument(setting string) error {
	d, err := load(p.outside(setting))
	d.setting = setting
	p.keep(d)
	return err
}

// keep has a document written out in place of a plain copy.
func (p *planner) keep(d *document) {
	name := p.nameOf(d.source)
	if d.setting != "" {
		name = profile.Inside(d.setting)
	}
	p.move(d.source, p.inside(name))
	p.documents[name] = d
}

// render takes out the credentials that remain, and gives paths their places inside.
func (p *planner) render(d *document) ([]byte, error) {
	root := p.clean("", d.root)
	before, _ := parse(d.source, d.text)
	// The text is kept for its comments, unless one of them has a credential.
	if len(d.text) > 0 && reflect.DeepEqual(root, any(before.root)) && p.redact(string(d.text)) == string(d.text) {
		return d.text, nil
	}
	if filepath.Ext(d.source) == ".toml" {
		return toml.Marshal(root)
	}
	return encode(root, "  ")
}

func encode(value any, indent string) ([]byte, error) {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", indent)
	err := encoder.Encode(value)
	return text.Bytes(), err
}

// at returns the table at a path, or nil.
func at(from any, path ...string) object {
	found, _ := from.(object)
	for _, key := range path {
		found, _ = found[key].(object)
	}
	return found
}

// ensure returns the table at a path, which it makes if need be.
func ensure(from object, path ...string) object {
	for _, key := range path {
		if at(from, key) == nil {
			from[key] = object{}
		}
		from = at(from, key)
	}
	return from
}

func text(value any) string {
	found, _ := value.(string)
	return found
}

func list(value any) []any {
	found, _ := value.([]any)
	return found
}

func keys(table object) []string { return slices.Sorted(maps.Keys(table)) }

// merge joins settings as Claude Code joins its layers: lists add up, and otherwise the later wins.
func merge(into, from object) {
	for key, value := range from {
		switch {
		case at(into, key) != nil && at(value) != nil:
			merge(at(into, key), at(value))
		case list(into[key]) != nil && list(value) != nil:
			into[key] = slices.Concat(list(into[key]), list(value))
		default:
			into[key] = value
		}
	}
}

// amend changes a file in which the agent keeps its own state, and keeps the rest of that.
func (p *planner) amend(setting string, change func(state object)) error {
	name := profile.Inside(setting)
	state, _ := parse(name, p.Sandbox.Read(p.inside(name))) // what cannot be read is of no use to the agent
	before, _ := encode(state.root, "  ")
	change(state.root)
	after, err := encode(state.root, "  ")
	if !bytes.Equal(before, after) {
		p.plan.Files[name] = fixed(after)
		p.plan.Files[name].Restore, p.plan.Files[name].State = true, true
	}
	return err
}

// short writes a path as the user would.
func (p *planner) short(path string) string {
	if rest, ok := within(p.home, path); ok {
		return "~/" + strings.TrimPrefix(rest, "./")
	}
	return path
}
