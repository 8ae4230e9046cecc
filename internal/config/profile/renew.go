package profile

import (
	"bytes"
	"encoding/json"
	"reflect"
	"regexp"
)

// renewable matches the fields that change when a login is renewed.
const renewable = `(?i)token$|expir|refresh`

// Renew returns the login file that was lent, with the tokens and dates of the
// one that came back from the sandbox. Nothing else of that one is taken, and no
// field is added, so it cannot carry a setting to the host. It returns nil when
// nothing was renewed.
func Renew(lent, returned []byte) []byte {
	ours, theirs := object(lent), object(returned)
	if !renew(ours, theirs, regexp.MustCompile(renewable)) {
		return nil
	}
	merged, _ := json.MarshalIndent(ours, "", "  ") // it came from JSON
	return merged
}

func object(data []byte) (fields map[string]any) {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	if decoder.Decode(&fields) != nil {
		return nil
	}
	return fields
}

func renew(ours, theirs map[string]any, renewable *regexp.Regexp) (changed bool) {
	for name, old := range ours {
		offered := theirs[name]
		switch old := old.(type) {
		case map[string]any:
			nested, _ := offered.(map[string]any)
			changed = renew(old, nested, renewable) || changed
		case string, json.Number:
			renewed := reflect.TypeOf(offered) == reflect.TypeOf(old) && offered != old && offered != ""
			if renewed && renewable.MatchString(name) {
				ours[name], changed = offered, true
			}
		}
	}
	return changed
}
