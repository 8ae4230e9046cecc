package tool

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/berth/berth/fault"
)

// MaxArguments is the size in bytes past which a call's arguments are refused.
const MaxArguments = 8 << 20

func schemaFor(t reflect.Type) (json.RawMessage, error) {
	s, err := jsonschema.ForType(t, nil)
	if err != nil {
		return nil, err
	}
	flatten(s, t)
	return json.Marshal(s)
}

// flatten takes null out of the types, since a null argument counts as absent,
// and applies the enum tags.
func flatten(s *jsonschema.Schema, t reflect.Type) {
	if s == nil {
		return
	}
	types := slices.DeleteFunc(slices.Clone(s.Types), func(name string) bool { return name == "null" })
	if len(types) == 1 {
		s.Type, s.Types = types[0], nil
	}
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	switch t.Kind() {
	case reflect.Slice, reflect.Array:
		flatten(s.Items, t.Elem())
	case reflect.Map:
		flatten(s.AdditionalProperties, t.Elem())
	case reflect.Struct:
		if s.Type == "object" && s.Properties == nil {
			s.Properties = map[string]*jsonschema.Schema{}
		}
		for _, field := range reflect.VisibleFields(t) {
			name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			property := s.Properties[cmp.Or(name, field.Name)]
			flatten(property, field.Type)
			if values, ok := field.Tag.Lookup("enum"); ok && property != nil {
				for value := range strings.SplitSeq(values, ",") {
					property.Enum = append(property.Enum, value)
				}
			}
		}
	default:
	}
}

type schema struct {
	root *jsonschema.Schema
	// resolved is nil for a foreign schema, which checks nothing but the size.
	resolved *jsonschema.Resolved
}

func compile(text json.RawMessage, foreign bool) (*schema, error) {
	var top struct{ Type string }
	if err := json.Unmarshal(text, &top); err != nil {
		return nil, err
	}
	if top.Type != "object" {
		return nil, errors.New(`its type is not "object"`)
	}
	if foreign {
		return &schema{}, nil
	}
	root := new(jsonschema.Schema)
	if err := json.Unmarshal(text, root); err != nil {
		return nil, err
	}
	resolved, err := root.Resolve(nil)
	return &schema{root, resolved}, err
}

// check returns arguments that match the schema, in a canonical form.
func (s *schema) check(tool string, arguments json.RawMessage) (json.RawMessage, error) {
	if len(arguments) > MaxArguments {
		return nil, fault.New(fault.Limit, "the arguments take %d bytes, over the limit of %d",
			len(arguments), MaxArguments).WithHint("do it in several smaller calls")
	}
	if s.resolved == nil {
		return arguments, nil
	}
	var value any
	var err error
	if len(bytes.TrimSpace(arguments)) > 0 {
		value, err = decode(arguments)
	}
	if value == nil {
		value = map[string]any{}
	}
	if err == nil {
		value = coerce(s.root, value)
		err = cmp.Or(explain(s.root, value), s.resolved.Validate(value))
	}
	if err != nil {
		return nil, fault.New(fault.Invalid, "the arguments of %s are not valid: %.300s", tool, err).
			WithHint("%s", s.usage(tool))
	}
	return json.Marshal(value)
}

// decode keeps integers exact, which float64 would not.
func decode(text []byte) (any, error) {
	if !json.Valid(text) {
		return nil, errors.New("they are not JSON")
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	var value any
	err := decoder.Decode(&value)
	return numbers(value), err
}

func numbers(value any) any {
	switch value := value.(type) {
	case json.Number:
		if n, err := value.Int64(); err == nil {
			return n
		}
		if n, err := strconv.ParseUint(value.String(), 10, 64); err == nil {
			return n
		}
		if f, err := value.Float64(); err == nil {
			return f
		}
	case []any:
		for i := range value {
			value[i] = numbers(value[i])
		}
	case map[string]any:
		for key := range value {
			value[key] = numbers(value[key])
		}
	}
	return value
}

// coerce undoes what clients do to arguments: sending a number, boolean, array
// or object as a string, and an absent one as null or "". A value that the
// schema declares a string is never touched, so that "" stays meaningful.
func coerce(s *jsonschema.Schema, value any) any {
	if s == nil {
		return value
	}
	if text, ok := value.(string); ok && s.Type != "" && s.Type != "string" {
		if s.Type == "boolean" {
			text = strings.ToLower(text)
		}
		parsed, err := decode([]byte(text))
		if _, list := parsed.([]any); s.Type == "array" && !list {
			value = []any{value}
		} else if err == nil {
			value = parsed
		}
	}
	switch value := value.(type) {
	case []any:
		for i := range value {
			value[i] = coerce(s.Items, value[i])
		}
	case map[string]any:
		for key, item := range value {
			property := cmp.Or(s.Properties[key], s.AdditionalProperties)
			blank := item == "" && property != nil && (property.Type != "" && property.Type != "string" ||
				property.Enum != nil && !slices.Contains(property.Enum, item))
			item = coerce(property, item)
			if blank || item == nil {
				delete(value, key)
			} else {
				value[key] = item
			}
		}
	}
	return value
}

// explain describes the two commonest mistakes better than the validator does.
func explain(s *jsonschema.Schema, value any) error {
	object, ok := value.(map[string]any)
	if !ok {
		return errors.New("they are not a JSON object")
	}
	for _, name := range s.Required {
		if _, given := object[name]; !given {
			return fmt.Errorf("%s is missing", name)
		}
	}
	closed := s.AdditionalProperties != nil && s.AdditionalProperties.Not != nil && s.PatternProperties == nil
	if closed {
		for _, name := range slices.Sorted(maps.Keys(object)) {
			if s.Properties[name] == nil {
				return fmt.Errorf("there is no argument %q", name)
			}
		}
	}
	return nil
}

func (s *schema) usage(tool string) string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(s.root.Properties)) {
		note := cmp.Or(s.root.Properties[name].Type, "any")
		if slices.Contains(s.root.Required, name) {
			note += ", required"
		}
		parts = append(parts, name+" ("+note+")")
	}
	return tool + " takes " + cmp.Or(strings.Join(parts, ", "), "no arguments")
}
