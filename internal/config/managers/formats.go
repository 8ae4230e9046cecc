package managers

import (
	"encoding/xml"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"sigs.k8s.io/yaml"
)

// table is a settings file of any format, or a section of one. Its values are
// tables, lists and scalars.
type table = map[string]any

// format reads and writes one kind of file. What it has read always encodes.
type format struct {
	decode func(text string) (table, error)
	encode func(table) string
}

func tomlFormat() format {
	return format{
		decode: func(text string) (t table, err error) {
			err = toml.Unmarshal([]byte(text), &t)
			return t, err
		},
		encode: func(t table) string {
			text, _ := toml.Marshal(t)
			return string(text)
		},
	}
}

func yamlFormat() format {
	return format{
		decode: func(text string) (t table, err error) {
			err = yaml.Unmarshal([]byte(text), &t)
			return t, err
		},
		encode: func(t table) string {
			text, _ := yaml.Marshal(t)
			return string(text)
		},
	}
}

// assignments is the family of INI files. The separator is what is written between
// a key and its value: a space for Yarn 1, and " = " for Python's, in which an
// indented line continues the one before.
func assignments(separator string) format {
	return format{
		decode: func(text string) (table, error) { return decodeAssignments(text, separator), nil },
		encode: func(t table) string { return encodeAssignments(t, separator) },
	}
}

func decodeAssignments(text, separator string) table {
	top := table{}
	section, last, lastIndent := top, "", 0
	separators := map[string]string{" ": " \t", "=": "=", " = ": "=:"}[separator]
	for raw := range strings.Lines(text) {
		line := strings.TrimSpace(raw)
		indent, at := strings.Index(raw, line), strings.IndexAny(line, separators)
		switch {
		case line == "" || line[0] == '#' || line[0] == ';':
		case separator == " = " && last != "" && indent > lastIndent:
			section[last] = strings.TrimSpace(fmt.Sprint(section[last], " ", line))
		case line[0] == '[':
			section, last = table{}, ""
			top[strings.Trim(line, "[] ")] = section
		case at > 0:
			last, lastIndent = strings.Trim(line[:at], " \t\""), indent
			value := line[at+1:]
			for _, comment := range []string{" #", " ;"} {
				value, _, _ = strings.Cut(value, comment)
			}
			section[last] = strings.Trim(value, " \t\"'")
		}
	}
	return top
}

func encodeAssignments(t table, separator string) string {
	var own, sections strings.Builder
	for _, key := range slices.Sorted(maps.Keys(t)) {
		switch value := t[key].(type) {
		case table:
			fmt.Fprintf(&sections, "[%s]\n%s", key, encodeAssignments(value, separator))
		case string:
			if separator == " " && value != "true" && value != "false" {
				key, value = strconv.Quote(key), strconv.Quote(value)
			}
			own.WriteString(key + separator + value + "\n")
		}
	}
	return own.String() + sections.String()
}

// element is any XML element.
type element struct {
	XMLName  xml.Name
	Text     string    `xml:",chardata"`
	Children []element `xml:",any"`
}

// value makes a list of the children that have one name.
func (e element) value() any {
	if len(e.Children) == 0 {
		return strings.TrimSpace(e.Text)
	}
	t := table{}
	for _, child := range e.Children {
		name := child.XMLName.Local
		switch had := t[name].(type) {
		case nil:
			t[name] = child.value()
		case []any:
			t[name] = append(had, child.value())
		default:
			t[name] = []any{had, child.value()}
		}
	}
	return t
}

func elements(name string, value any) (all []element) {
	e := element{XMLName: xml.Name{Local: name}}
	switch v := value.(type) {
	case []any:
		for _, item := range v {
			all = append(all, elements(name, item)...)
		}
		return all
	case table:
		for _, key := range slices.Sorted(maps.Keys(v)) {
			e.Children = append(e.Children, elements(key, v[key])...)
		}
	case string:
		e.Text = v
	}
	return []element{e}
}

func mavenFormat() format {
	return format{
		decode: func(text string) (table, error) {
			var settings element
			// Go reads no declaration of another encoding, and addresses are ASCII in all of them.
			if declaration, rest, found := strings.Cut(text, "?>"); found && strings.Contains(declaration, "<?xml") {
				text = rest
			}
			err := xml.Unmarshal([]byte(strings.ToValidUTF8(text, "?")), &settings)
			t, _ := settings.value().(table)
			locateServers(t)
			return t, err
		},
		encode: func(t table) string {
			text, _ := xml.MarshalIndent(elements("settings", t), "", "  ")
			return string(text) + "\n"
		},
	}
}

// locateServers puts beside each of Maven's logins the URL of the repository that
// has its id.
func locateServers(settings table) {
	addresses := map[string]string{}
	eachTable(settings, func(t table) {
		id, _ := t["id"].(string)
		if address, ok := t["url"].(string); ok {
			addresses[id] = address
		}
	})
	eachTable(settings["servers"], func(t table) {
		if id, ok := t["id"].(string); ok {
			t["url"] = addresses[id]
		}
	})
}

func eachTable(value any, visit func(table)) {
	switch v := value.(type) {
	case table:
		visit(v)
		for _, inner := range v {
			eachTable(inner, visit)
		}
	case []any:
		for _, inner := range v {
			eachTable(inner, visit)
		}
	}
}
