package install

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tailscale/hujson"
)

// document is a JSON file, with whatever comments and spacing it has.
type document struct {
	root hujson.Value
	// indent is one level's.
	newline, indent string
	changed         bool
}

// node is an object or a list, and how many others it is in.
type node struct {
	value *hujson.Value
	depth int
}

func editJSON(edit func(d *document, remove bool) (notes []string, err error)) editor {
	return func(text, newline string, remove bool) (string, []string, error) {
		source := text
		if strings.TrimSpace(text) == "" {
			source = "{}" + newline
		}
		root, err := hujson.Parse([]byte(source))
		if err != nil {
			return "", nil, err
		}
		if root.Value.Kind() != '{' {
			return "", nil, errors.New("it does not hold an object")
		}
		d := &document{root: root, newline: newline, indent: "  "}
		if all := entries(&d.root); len(all) > 0 {
			if _, line := splitLine(*all[0].before); strings.Trim(line, "\r\n") != "" && strings.TrimSpace(line) == "" {
				d.indent = strings.Trim(line, "\r\n")
			}
		}
		notes, err := edit(d, remove)
		if err != nil || !d.changed {
			return text, notes, err
		}
		if after := d.root.String(); strings.Join(strings.Fields(after), "") != "{}" {
			return after, notes, nil
		}
		return "", notes, nil
	}
}

// entry is a member of an object or an element of a list.
type entry struct {
	name   string
	before *hujson.Extra
	value  *hujson.Value
}

// entries is empty for nil and for a literal.
func entries(container *hujson.Value) (all []entry) {
	if container == nil {
		return nil
	}
	switch c := container.Value.(type) {
	case *hujson.Object:
		for i := range c.Members {
			m := &c.Members[i]
			all = append(all, entry{m.Name.Value.(hujson.Literal).String(), &m.Name.BeforeExtra, &m.Value})
		}
	case *hujson.Array:
		for i := range c.Elements {
			all = append(all, entry{"", &c.Elements[i].BeforeExtra, &c.Elements[i]})
		}
	}
	return all
}

// member takes the last of two with one name, as the clients' parsers do.
func member(object *hujson.Value, name string) *hujson.Value {
	for _, e := range slices.Backward(entries(object)) {
		if e.name == name {
			return e.value
		}
	}
	return nil
}

func elements(list *hujson.Value) (values []*hujson.Value) {
	for _, e := range entries(list) {
		values = append(values, e.value)
	}
	return values
}

// closing is what comes before a container's closing bracket.
func closing(container *hujson.Value) *hujson.Extra {
	if object, ok := container.Value.(*hujson.Object); ok {
		return &object.AfterExtra
	}
	return &container.Value.(*hujson.Array).AfterExtra
}

func compact(v hujson.Value) string {
	v = v.Clone()
	v.Minimize()
	return v.String()
}

// splitLine cuts spacing before its last line break. What comes first belongs
// to the entry above, as a comment at the end of its line does.
func splitLine(extra hujson.Extra) (above, line string) {
	at := bytes.LastIndexByte(extra, '\n')
	if at < 0 {
		return "", string(extra)
	}
	if at > 0 && extra[at-1] == '\r' {
		at--
	}
	return string(extra[:at]), string(extra[at:])
}

// container finds or makes the object or list at the end of a path of objects.
func (d *document) container(kind hujson.Kind, path ...string) (node, error) {
	at := node{value: &d.root}
	for i, name := range path {
		empty, noun := "{}", "an object"
		if i == len(path)-1 && kind == '[' {
			empty, noun = "[]", "a list"
		}
		if member(at.value, name) == nil {
			d.add(at, name, empty)
		}
		at = node{member(at.value, name), i + 1}
		if byte(at.value.Value.Kind()) != empty[0] {
			return at, fmt.Errorf("%s is not %s", strings.Join(path[:i+1], "."), noun)
		}
	}
	return at, nil
}

// add appends an entry, given as compact JSON, in the document's own layout.
func (d *document) add(to node, name, text string) {
	margin := d.newline + strings.Repeat(d.indent, to.depth+1)
	var spread bytes.Buffer
	_ = json.Indent(&spread, []byte(text), "", d.indent) // the text is berth's own
	value, _ := hujson.Parse([]byte(strings.ReplaceAll(spread.String(), "\n", margin)))

	end, others := closing(to.value), entries(to.value)
	above, line := splitLine(*end)
	if len(others) == 0 && strings.TrimSpace(line) == "" {
		line = strings.TrimSuffix(margin, d.indent)
	}
	*end = hujson.Extra(line)
	if len(others) > 0 && others[len(others)-1].value.AfterExtra != nil {
		value.AfterExtra = hujson.Extra{} // which stands for a trailing comma
	}
	switch c := to.value.Value.(type) {
	case *hujson.Object:
		value.BeforeExtra = hujson.Extra(" ")
		c.Members = append(c.Members, hujson.ObjectMember{
			Name: hujson.Value{BeforeExtra: hujson.Extra(above + margin), Value: hujson.String(name)}, Value: value,
		})
	case *hujson.Array:
		value.BeforeExtra = hujson.Extra(above + margin)
		c.Elements = append(c.Elements, value)
	}
	d.changed = true
}

// drop removes the entries that match, but not the comments above them. It
// reports whether that has left the container with nothing in it.
func (d *document) drop(container *hujson.Value, match func(name string, value *hujson.Value) bool) (emptied bool) {
	for i := len(entries(container)) - 1; i >= 0; i-- {
		all := entries(container)
		if !match(all[i].name, all[i].value) {
			continue
		}
		next := closing(container)
		if i+1 < len(all) {
			next = all[i+1].before
		} else if i > 0 && all[i].value.AfterExtra == nil { // no trailing comma before, so none after
			*next = slices.Concat(all[i-1].value.AfterExtra, *next)
			all[i-1].value.AfterExtra = nil
		} else if i > 0 {
			all[i-1].value.AfterExtra = append(hujson.Extra{}, all[i-1].value.AfterExtra...)
		}
		if above, _ := splitLine(*all[i].before); above != "" {
			if !bytes.Contains(*next, []byte("\n")) {
				above += d.newline // or a comment would swallow what follows
			}
			*next = append(hujson.Extra(above), *next...)
		}
		switch c := container.Value.(type) {
		case *hujson.Object:
			c.Members = slices.Delete(c.Members, i, i+1)
		case *hujson.Array:
			c.Elements = slices.Delete(c.Elements, i, i+1)
		}
		d.changed, emptied = true, len(all) == 1 && len(bytes.TrimSpace(*next)) == 0
	}
	return emptied
}

// removeMember removes a member of a top-level object, and the object with its last.
func (d *document) removeMember(object, name string) {
	d.drop(&d.root, func(outer string, value *hujson.Value) bool {
		return outer == object && d.drop(value, func(inner string, _ *hujson.Value) bool { return inner == name })
	})
}
