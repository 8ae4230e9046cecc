package tomlfile

import (
	"encoding"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
)

// check compares a decoded value with the type that is to hold it. The
// library's own checks speak of Go types, ignore the case of keys and would
// read "idle = 300" as nanoseconds.
func (f File) check(path []string, value any, t reflect.Type) error {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	key := strings.Join(path, ".")
	if text, ok := reflect.New(t).Interface().(encoding.TextUnmarshaler); ok {
		if err := text.UnmarshalText(fmt.Append(nil, value)); err != nil {
			return f.Invalid(key, "%s: %v", display(path), err).WithHint("correct the value")
		}
		return nil
	}
	if want, ok := fits(value, t); !ok {
		return f.Invalid(key, "%s must be %s", display(path), want).WithHint("correct the value")
	}
	if t.Kind() == reflect.Interface {
		return nil
	}
	switch value := value.(type) {
	case []any:
		for i, entry := range value {
			if err := f.check(append(path, strconv.Itoa(i)), entry, t.Elem()); err != nil {
				return err
			}
		}
	case map[string]any:
		return f.checkTable(path, value, t)
	}
	return nil
}

func (f File) checkTable(path []string, table map[string]any, t reflect.Type) error {
	known := fields(t)
	for _, name := range slices.Sorted(maps.Keys(table)) {
		field, ok := known[name]
		if t.Kind() == reflect.Map {
			field, ok = t.Elem(), true
		}
		path := append(path, name)
		if !ok {
			return f.Invalid(strings.Join(path, "."), "unknown key %.80q", display(path)).
				WithHint("%s", suggest(name, known))
		}
		if err := f.check(path, table[name], field); err != nil {
			return err
		}
	}
	return nil
}

// fits reports whether a value suits a type, and what would.
func fits(value any, t reflect.Type) (want string, ok bool) {
	got := reflect.ValueOf(value).Kind()
	switch zero := reflect.Zero(t); {
	case t.Kind() == reflect.String:
		return "text in quotes", got == reflect.String
	case t.Kind() == reflect.Bool:
		return "true or false, without quotes", got == reflect.Bool
	case zero.CanInt(), zero.CanUint():
		return "a whole number, without quotes", got == reflect.Int64
	case zero.CanFloat():
		return "a number, without quotes", got == reflect.Int64 || got == reflect.Float64
	case t.Kind() == reflect.Slice && t.Elem().Kind() == reflect.Struct:
		return "a list of tables, each under a [[double-bracketed]] heading", got == reflect.Slice
	case t.Kind() == reflect.Slice:
		return "a list in [brackets]", got == reflect.Slice
	case t.Kind() == reflect.Struct, t.Kind() == reflect.Map:
		return "a table, under a [bracketed] heading", got == reflect.Map
	}
	return "", true
}

// fields returns the keys of a struct, and nothing for any other type.
func fields(t reflect.Type) map[string]reflect.Type {
	if t.Kind() != reflect.Struct {
		return nil
	}
	known := map[string]reflect.Type{}
	for _, field := range reflect.VisibleFields(t) {
		if name, _, _ := strings.Cut(field.Tag.Get("toml"), ","); name != "" && name != "-" {
			known[name] = field.Type
		}
	}
	return known
}

// display leaves out list positions, which the line number conveys better.
func display(path []string) string {
	return strings.Join(slices.DeleteFunc(slices.Clone(path), func(part string) bool {
		_, err := strconv.Atoi(part)
		return err == nil
	}), ".")
}

func suggest(name string, known map[string]reflect.Type) string {
	names := slices.Sorted(maps.Keys(known))
	for _, table := range names {
		if _, ok := fields(known[table])[name]; ok {
			return fmt.Sprintf("%s belongs under [%s]", name, table)
		}
	}
	best, least := "", min(len(name)/3+2, 4)
	for _, candidate := range names {
		if d := distance(strings.ToLower(name), candidate); d < least {
			best, least = candidate, d
		}
	}
	if best != "" {
		return fmt.Sprintf("did you mean %s?", best)
	}
	return "the keys here are " + strings.Join(names, ", ")
}

// distance is the number of single-byte edits between two strings.
func distance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0]++
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
