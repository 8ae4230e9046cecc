package httpwire

import (
	"encoding/json"
	"maps"
	"net/url"
	"reflect"
	"slices"
	"strings"

	"github.com/berth/berth/fault"
)

// Fields returns a request struct's fields by their JSON names, which are also
// their names in a path or a query.
func Fields(request reflect.Type) map[string]reflect.StructField {
	fields := map[string]reflect.StructField{}
	if request.Kind() != reflect.Struct {
		return fields
	}
	for _, field := range reflect.VisibleFields(request) {
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" && name != "-" {
			fields[name] = field
		}
	}
	return fields
}

// PathParams returns the names between braces in a path pattern.
func PathParams(pattern string) []string {
	var names []string
	for segment := range strings.SplitSeq(pattern, "/") {
		if strings.HasPrefix(segment, "{") {
			names = append(names, strings.Trim(segment, "{}"))
		}
	}
	return names
}

// Segment escapes any text as one path segment. Dots are escaped too, or ".."
// would be taken for a step upwards.
func Segment(text string) string {
	return strings.ReplaceAll(url.PathEscape(text), ".", "%2E")
}

// EncodeParams spells out the fields of a request that are set. Strings stand
// as they are, so they may hold any bytes; a list of strings repeats its name;
// anything else is JSON.
func EncodeParams(request any) (url.Values, error) {
	params := url.Values{}
	value := reflect.ValueOf(request)
	for name, field := range Fields(value.Type()) {
		switch v := value.FieldByIndex(field.Index); {
		case v.IsZero():
		case v.Kind() == reflect.String:
			params.Set(name, v.String())
		case v.Type() == reflect.TypeFor[[]string]():
			params[name] = v.Interface().([]string)
		default:
			text, err := json.Marshal(v.Interface())
			if err != nil {
				return nil, err
			}
			params.Set(name, string(text))
		}
	}
	return params, nil
}

// DecodeParams reverses [EncodeParams] into the struct that request points to.
func DecodeParams(params url.Values, request any) error {
	if len(params) == 0 {
		return nil
	}
	value := reflect.ValueOf(request).Elem()
	fields := Fields(value.Type())
	for name, texts := range params {
		field, known := fields[name]
		if !known {
			return fault.New(fault.Invalid, "this operation has no parameter %q", name).
				WithHint("it takes: %s", strings.Join(slices.Sorted(maps.Keys(fields)), ", "))
		}
		switch v := value.FieldByIndex(field.Index); {
		case v.Kind() == reflect.String:
			v.SetString(texts[0])
		case v.Type() == reflect.TypeFor[[]string]():
			v.Set(reflect.ValueOf(texts))
		default:
			if err := json.Unmarshal([]byte(texts[0]), v.Addr().Interface()); err != nil {
				return fault.New(fault.Invalid, "the parameter %s must be a JSON %s, not %q", name, v.Kind(), texts[0])
			}
		}
	}
	return nil
}
