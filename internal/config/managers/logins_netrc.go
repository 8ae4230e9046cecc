package managers

import (
	"cmp"
	"fmt"
	"maps"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"
)

// netrcFormat has a table for each machine. It is only read.
func netrcFormat() format {
	return format{decode: func(text string) (table, error) {
		// A macro runs to the next empty line, and a comment to the end of its own.
		text = regexp.MustCompile(`(?ms)\bmacdef\s.*?(\n\n|\z)|^\s*#[^\n]*`).ReplaceAllString(text, "\n")
		words := regexp.MustCompile(`"(?:[^"\\\n]|\\.)*"|\S+`).FindAllString(text, -1)
		machines, machine := table{}, table{}
		for ; len(words) > 1; words = words[1:] {
			key, value := words[0], words[1]
			if len(value) > 1 && value[0] == '"' && value[len(value)-1] == '"' {
				value = strings.NewReplacer(`\"`, `"`, `\\`, `\`).Replace(value[1 : len(value)-1])
			}
			switch key {
			case "default": // it would go to any host
				machine = table{}
			case "machine":
				machine, words = table{}, words[1:]
				if name := strings.ToLower(value); machines[name] == nil {
					machines[name] = machine
				}
			case "login", "password", "account":
				machine[key], words = value, words[1:]
			}
		}
		return machines, nil
	}}
}

// lendNetrc lends only the logins of machines that serve packages: .netrc has others too.
func (l *lender) lendNetrc() {
	machines, modified := readAll([]string{".netrc", "$NETRC"}, netrcFormat(), slices.Concat(l.Owner.Env, l.Pinned))
	if len(machines) == 0 {
		return
	}
	l.tool = "netrc"
	before, indexes := len(l.given), l.projectIndexes()
	var text strings.Builder
	for _, name := range slices.Sorted(maps.Keys(machines)) {
		address, beneath := l.packagesAt(name, indexes)
		user, _ := at(machines, name, "login").(string)
		password, _ := at(machines, name, "password").(string)
		if strings.ContainsAny(name+user, " \t\"") {
			continue
		}
		user, password, ok := l.pair(address, beneath, user, password)
		if !ok {
			continue
		}
		fmt.Fprint(&text, "machine ", name)
		for _, field := range [][2]string{{"login", user}, {"password", password}} {
			if field[1] != "" {
				fmt.Fprintf(&text, " %s %s", field[0], field[1])
			}
		}
		text.WriteByte('\n')
	}
	if text.Len() > 0 {
		l.setFile(File{Name: ".netrc", Text: text.String(), Modified: modified}, l.given[before:])
	}
}

// packagesAt returns the address at which a machine serves packages, or "". For private
// Go modules of one owner, it also returns that owner's path.
func (l *lender) packagesAt(machine string, indexes []string) (address, beneath string) {
	isThere := func(address string) bool {
		u, err := url.Parse(strings.ToLower(address))
		return err == nil && (u.Host == machine || u.Hostname() == machine)
	}
	for _, r := range l.Of(Go, Pip, UV) {
		if isThere(r.URL) {
			return r.URL, ""
		}
	}
	owners := map[string]bool{}
	for _, pattern := range l.goPrivate {
		host, rest, _ := strings.Cut(strings.TrimSpace(pattern), "/")
		owner, _, _ := strings.Cut(rest, "/")
		// A bare * makes every module private, and says nothing of a machine.
		if matches, _ := path.Match(strings.ToLower(host), machine); matches && strings.Contains(host, ".") {
			address, beneath, owners[owner] = "https://"+machine, "/"+owner, true
		}
	}
	if len(owners) != 1 || beneath == "/" || strings.ContainsAny(beneath, "*?[") {
		beneath = ""
	}
	// Only the user can choose plain HTTP, or lift the limit to an owner.
	if i := slices.IndexFunc(indexes, isThere); i >= 0 && beneath == "" {
		return "//" + hostOf(indexes[i]), ""
	}
	return address, beneath
}

// projectIndexes returns the Python indexes that the user's checkouts name.
func (l *lender) projectIndexes() (addresses []string) {
	option := regexp.MustCompile(`(?m)^\s*(?:-i|--(?:extra-)?index-url)[\s=]+(\S+)`)
	requirements := format{decode: func(text string) (table, error) {
		var indexes []any
		for _, match := range option.FindAllStringSubmatch(text, -1) {
			indexes = append(indexes, match[1])
		}
		return table{"extra-index-url": indexes}, nil
	}}
	for _, dir := range l.Checkouts {
		read := func(name string, f format) table {
			settings, _ := readAll([]string{name}, f, []string{"HOME=" + dir})
			return settings
		}
		project := read("pyproject.toml", tomlFormat())
		for _, settings := range []any{
			at(project, "tool", "uv"), at(project, "tool", "poetry"),
			read("uv.toml", tomlFormat()), read("requirements.txt", requirements),
		} {
			for _, key := range []string{"index", "source", "index-url", "extra-index-url"} {
				for _, index := range listAt(settings, key) {
					plain, _ := index.(string)
					named, _ := at(index, "url").(string)
					addresses = append(addresses, cmp.Or(plain, named))
				}
			}
		}
	}
	return addresses
}
