package personal

import (
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"github.com/berth/berth/internal/config/managers"
)

const redacted = "REDACTED"

var (
	// secretName matches the names of settings, variables, headers and flags that hold one.
	secretName = lazy(`(?i)(token|secret|passw(or)?d|passphrase|credentials?|authorization|cookie|` +
		`(api|access|private|secret)key|(^|[_-])(key|pat|pass|pwd|dsn|auth))$`)
	// knownToken matches what vendors' tokens look like. A pattern that searches for one does not match.
	knownToken = lazy(
		`\b(sk-(ant|proj|or|svcacct)-[\w-]{16,}|sk-[A-Za-z0-9]{32,}|gh[pousr]_\w{30,}|github_pat_\w{30,}|` +
			`glpat-[\w-]{20,}|xox[abeprs]-[\w-]{20,}|AIza[\w-]{35}|npm_\w{36}|[sr]k_live_\w{20,}|hf_[A-Za-z]{30,}|` +
			`eyJ[\w-]{10,}\.eyJ[\w-]{10,}\.[\w-]{10,}|hooks\.slack\.com/services/[\w/]{30,}|` +
			`discord\.com/api/webhooks/[\w/-]{30,})|` +
			`-----BEGIN [A-Z ]*PRIVATE KEY-----(\s|\\n)[\w\s+/=\\]{60,}-----END [A-Z ]*PRIVATE KEY-----`)
	// labelled matches a value that follows the word for a secret, in a script or a URL.
	labelled = lazy(`((?i:bearer |(?:token|secret|password|api[_-]?key|_key)(?:=|["']?\s*[=:]\s*["'])))` +
		`([\w+/=.~-]{16,})()|(://[^\s/:@"'$]+:)([^\s/@"'$\[({<*\\]+)(@)`)
	// reference matches a variable in the forms of all the agents.
	reference = lazy(`\$\{(\w+)(?::-([^}]*))?\}|\$([A-Z_][A-Z0-9_]*)|\{env:(\w+)\}|\{file:([^}]+)\}`)

	credentialFile = lazy(`(?i)^(\.env(\..+)?|.+\.env|\.envrc|\.npmrc|\.netrc|\.pypirc|\.git-credentials|` +
		`id_(rsa|dsa|ecdsa|ed25519)|.+\.(pem|key|p12|pfx|keystore)|` +
		`(.*[._-])?(credentials?|creds|secrets?|tokens?|auth|cookies|(api[_-]?)?keys?)\.(json|ya?ml|toml|txt|ini)|` +
		`\.?(credentials|token|api[_-]?key))$`)
)

// isCredentialFile judges a file by its name and its folder.
func isCredentialFile(path string) bool {
	parts := strings.Split(path, "/")
	if slices.Contains(parts, "node_modules") || strings.HasSuffix(path, ".example") {
		return false
	}
	return credentialFile().MatchString(filepath.Base(path)) || slices.ContainsFunc(parts, func(part string) bool {
		return slices.Contains([]string{".ssh", ".aws", ".gnupg", ".kube", ".docker", ".password-store"}, part)
	})
}

func isRandom(value string) bool {
	return strings.ContainsFunc(value, unicode.IsDigit) && strings.ContainsFunc(value, unicode.IsLetter) &&
		!strings.HasPrefix(value, "/") && !strings.HasPrefix(value, "~/") && !strings.HasPrefix(value, "./")
}

// redact takes out of any text what is plainly a credential.
func redact(text string, but ...string) string {
	text = knownToken().ReplaceAllStringFunc(text, func(token string) string {
		if slices.Contains(but, token) {
			return token
		}
		return redacted
	})
	return labelled().ReplaceAllStringFunc(text, func(whole string) string {
		match := labelled().FindStringSubmatch(whole)
		value := match[2] + match[5]
		isExample := slices.Contains([]string{"pass", "password", "pwd", "secret", "token", "%s"},
			strings.ToLower(value))
		if slices.Contains(but, value) || isExample || match[2] != "" && !isRandom(value) {
			return whole
		}
		return match[1] + match[4] + redacted + match[6]
	})
}

func (p *planner) redact(text string) string { return redact(text, p.Keys...) }

// isSecret reports whether a named value is a credential, and not a way to find one.
func isSecret(name, value string) bool {
	literal := strings.TrimSpace(strings.TrimPrefix(reference().ReplaceAllString(value, "$2"), "Bearer"))
	isPath := strings.HasPrefix(literal, "/") || strings.HasPrefix(literal, "~/") || strings.HasPrefix(literal, "./")
	isWord := slices.Contains([]string{"", "0", "1", "true", "false", "none"}, strings.ToLower(literal))
	return redact(literal) != literal || secretName().MatchString(name) && name != "env_key" && !isWord &&
		(!isPath || len(literal) >= 32 && !exists(filepath.Dir(literal)) && literal[0] == '/')
}

// decided is a value that has been judged, so that cleaning leaves it alone.
type decided string

// clean returns settings without their credentials, and with paths as they are inside.
func (p *planner) clean(name string, value any) any {
	switch value := value.(type) {
	case decided:
		return string(value)
	case string:
		if slices.Contains(p.Keys, value) {
			return value
		}
		if p.redact(value) != value {
			p.withheld = append(p.withheld, "a part of "+name)
		}
		return p.relocate(p.redact(value))
	case []any:
		items := make([]any, len(value))
		for i, item := range value {
			items[i] = p.clean(name, item)
		}
		return items
	case object:
		table := object{}
		for key, item := range value {
			word := text(item)
			// What a tool may do is given under its name, which may end in anything.
			isRule := slices.Contains([]string{"allow", "ask", "deny"}, word)
			if secretName().MatchString(key) && !isRule && isSecret(key, word) && !slices.Contains(p.Keys, word) {
				p.withheld = append(p.withheld, key)
			} else if moved := p.relocate(key); moved == key || value[moved] == nil {
				table[moved] = p.clean(key, item)
			}
		}
		return table
	}
	return value
}

// expand gives references to variables and files the values that they have for the user.
func (p *planner) expand(value string) (expanded string, complete bool) {
	complete = true
	expanded = reference().ReplaceAllStringFunc(value, func(whole string) string {
		match := reference().FindStringSubmatch(whole)
		found, set := p.Caller.Secrets.Lookup(match[1] + match[3] + match[4])
		if path := p.expandHome(match[5]); filepath.IsAbs(path) {
			content, _ := readText(path) // one that cannot be read has no value
			found, set = strings.TrimSpace(string(content)), content != nil
		}
		if set && found != "" {
			return found
		}
		complete = complete && strings.Contains(whole, ":-")
		return match[2]
	})
	return expanded, complete
}

// variables puts placeholders into a table of variables, or leaves its secrets out.
func (p *planner) variables(d *document, table object) {
	for _, name := range keys(table) {
		value := text(table[name])
		secret := isSecret(name, value) || managers.WithoutLogins(value) != value
		if reference().MatchString(value) && !secret && secretName().MatchString(name) && !d.foreign {
			expanded, complete := p.expand(value)
			if complete && !p.getsAll(value) {
				value, secret = expanded, true
			}
		}
		if !secret || slices.Contains(p.Keys, value) {
			continue
		}
		if inside, ok := p.Sandbox.Variable(name, value); ok {
			table[name] = decided(inside)
		} else {
			delete(table, name)
			p.withheld = append(p.withheld, name)
		}
	}
}

// getsAll reports whether the agent has each variable that a value refers to.
func (p *planner) getsAll(value string) bool {
	return !slices.ContainsFunc(reference().FindAllStringSubmatch(value, -1), func(match []string) bool {
		return p.Variables.Get(match[1]+match[3]+match[4]) == ""
	})
}

// headers puts placeholders into the headers for a URL. Any header may be a login.
func (p *planner) headers(d *document, address string, table object) {
	for _, name := range keys(table) {
		value := text(table[name])
		if reference().MatchString(value) {
			expanded, complete := p.expand(value)
			if d.foreign || !complete || p.getsAll(value) {
				continue
			}
			value = expanded
		} else if !isSecret(name, value) && (len(value) < 16 || !isRandom(value)) {
			continue
		}
		scheme, token, found := strings.Cut(value, " ")
		if !found || !strings.EqualFold(scheme, "Bearer") {
			scheme, token = "", value
		}
		if placeholder, ok := p.Sandbox.Header(address, name, token); ok {
			table[name] = decided(strings.TrimSpace(scheme + " " + placeholder))
		} else {
			delete(table, name)
			p.withheld = append(p.withheld, name)
		}
	}
}

// hasLogin reports whether an address or a command line has a credential, which no
// placeholder can stand for.
func hasLogin(words ...string) bool {
	for i, word := range words {
		name, value, joined := strings.Cut(word, "=")
		if !joined {
			name, value, joined = strings.Cut(word, ": ")
		}
		if !joined && strings.HasPrefix(word, "-") && i+1 < len(words) && !strings.HasPrefix(words[i+1], "-") {
			value = words[i+1]
		}
		if isSecret(name, value) || redact(word) != word || managers.WithoutLogins(word) != word {
			return true
		}
	}
	return false
}
