package login

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"
)

// object is a JSON object of a login file. One file may hold several logins, such as
// a model's and an MCP server's, so each object is renewed by itself.
type object = map[string]any

// objects returns those of a file by their path, the outermost at "". Text that is
// not a JSON object has none.
func objects(file []byte) map[string]object {
	var root object
	decoder := json.NewDecoder(bytes.NewReader(file))
	decoder.UseNumber()
	if decoder.Decode(&root) != nil {
		return nil
	}
	found := map[string]object{}
	var visit func(path string, o object, depth int)
	visit = func(path string, o object, depth int) {
		const maxDepth = 8
		found[path] = o
		for name, value := range o {
			if inner, ok := value.(object); ok && depth < maxDepth {
				visit(fmt.Sprintf("%s/%q", path, name), inner, depth+1)
			}
		}
	}
	visit("", root, 0)
	return found
}

// renewable returns the fields that change when a login is renewed: tokens and dates.
func renewable(o object) object {
	fields := object{}
	for name, value := range o {
		switch value.(type) {
		case string, json.Number:
			lower := strings.ToLower(name)
			if strings.HasSuffix(lower, "token") || strings.Contains(lower, "expir") ||
				strings.Contains(lower, "refresh") || lower == "access" {
				fields[name] = value
			}
		}
	}
	return fields
}

func digest(text string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(text))) }

func digestOf(fields object) string {
	text, _ := json.Marshal(fields) // it came from JSON
	return digest(string(text))
}

// version tells one state of a login's tokens from another, and reveals none of them.
// It has a digest for each object.
type version map[string]string

func versionOf(file []byte) version {
	v := version{}
	for path, o := range objects(file) {
		if fields := renewable(o); len(fields) > 0 {
			v[path] = digestOf(fields)
		}
	}
	return v
}

// renew returns the user's file with the tokens and dates that were renewed in a copy
// of version v, or nil if there are none. Nothing else of the copy is taken and no field
// is added, so it cannot carry a setting to the host. What the user has changed since
// is theirs, unless it was emptied, as a program does with a token that was refused.
// Another account's tokens are no renewal, and nor are those whose digest is in past.
func (v version) renew(users, copied []byte, past ...string) []byte {
	ours, theirs := objects(users), objects(copied)
	changed := false
	for path, o := range ours {
		if otherAccount(o, theirs[path]) {
			if isMain(path) {
				return nil // the dates around it are that account's too
			}
			continue
		}
		had := renewable(o)
		offered, spoilt, emptied := maps.Clone(had), false, false
		for name, old := range had {
			value := theirs[path][name]
			if reflect.TypeOf(value) == reflect.TypeOf(old) {
				offered[name] = value
			}
			emptied = emptied || old == ""
			spoilt = spoilt || offered[name] == "" && old != ""
		}
		isNew := !spoilt && !maps.Equal(offered, had) && digestOf(offered) != v[path]
		follows := digestOf(had) == v[path] && !slices.Contains(past, digestOf(offered))
		if isNew && v[path] != "" && (emptied || follows) {
			maps.Copy(o, offered)
			changed = true
		}
	}
	if !changed {
		return nil
	}
	merged, _ := json.MarshalIndent(ours[""], "", "  ") // it came from JSON
	return merged
}

// isMain tells the object of a file's own login from one of an MCP server's, which lies deeper.
func isMain(path string) bool { return strings.Count(path, `/"`) <= 1 }

// otherAccount reports whether two logins both say whose they are, and disagree.
func otherAccount(ours, theirs object) bool {
	differ := func(a, b object, name string) bool {
		one, _ := a[name].(string)
		other, _ := b[name].(string)
		return one != "" && other != "" && one != other
	}
	for name := range renewable(ours) {
		old, _ := ours[name].(string)
		offered, _ := theirs[name].(string)
		if differ(claims(old), claims(offered), "sub") {
			return true
		}
	}
	return differ(ours, theirs, "account_id")
}

// supersede returns past with the digests of v that are not in next, and without those that are.
func (v version) supersede(next version, past []string) []string {
	const remembered = 64
	current := slices.Collect(maps.Values(next))
	past = slices.DeleteFunc(slices.Concat(past, slices.Collect(maps.Values(v))),
		func(digest string) bool { return slices.Contains(current, digest) })
	return past[max(0, len(past)-remembered):]
}

// expiry returns when the access token of a file's main login runs out. That is
// the zero time if the file does not say, or has no refresh token.
func expiry(file []byte) (first time.Time) {
	all := objects(file)
	for path, o := range all {
		fields := object{}
		for name, value := range o {
			fields[strings.ToLower(strings.ReplaceAll(name, "_", ""))] = value
		}
		token, _ := fields["refreshtoken"].(string)
		if token == "" {
			token, _ = fields["refresh"].(string)
		}
		if token == "" || !isMain(path) {
			continue
		}
		access, _ := fields["accesstoken"].(string)
		at := firstDate(fields["expiresat"], fields["expirydate"], fields["expiry"], fields["expires"],
			claims(access)["exp"])
		// Codex goes by the age of a token that has no date.
		const codexAge = 8 * 24 * time.Hour
		if last := firstDate(all[""]["last_refresh"]); at.IsZero() && !last.IsZero() {
			at = last.Add(codexAge)
		}
		if first.IsZero() || !at.IsZero() && at.Before(first) {
			first = at
		}
	}
	return first
}

// claims returns those of a JSON Web Token, or nil.
func claims(token string) object {
	_, rest, _ := strings.Cut(token, ".")
	encoded, _, _ := strings.Cut(rest, ".")
	text, _ := base64.RawURLEncoding.DecodeString(encoded) // what cannot be decoded is no JSON
	return objects(text)[""]
}

// firstDate reads seconds or milliseconds since 1970, or RFC 3339.
func firstDate(values ...any) time.Time {
	for _, value := range values {
		switch value := value.(type) {
		case json.Number:
			const mostSeconds = 1e11
			number, err := value.Float64()
			if err == nil && number > mostSeconds {
				return time.UnixMilli(int64(number))
			} else if err == nil {
				return time.Unix(int64(number), 0)
			}
		case string:
			if at, err := time.Parse(time.RFC3339, value); err == nil {
				return at
			}
		}
	}
	return time.Time{}
}
