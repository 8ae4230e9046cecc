package sandbox

import (
	"regexp"
	"slices"
	"strings"
)

// gitSetting is a line of git's configuration, under its heading.
type gitSetting struct{ section, subsection, name, value string }

// harmless reports whether the setting is one that everyday commands make, and
// that names no program and no further configuration.
func (s gitSetting) harmless() bool {
	var names string
	switch s.section {
	case "advice", "color":
		return true
	case "user", "author", "committer":
		names = "name email"
	case "core":
		names = "autocrlf eol safecrlf filemode ignorecase quotepath"
	case "branch":
		names = "remote pushremote merge rebase description"
	case "remote":
		names = "url pushurl fetch push tagopt gh-resolved"
	case "submodule":
		names = "url active branch"
	case "pull", "merge":
		names = "rebase ff conflictstyle"
	case "push":
		names = "default autosetupremote"
	case "init":
		names = "defaultbranch"
	case "blame":
		names = "ignorerevsfile"
	case "lfs":
		names = "repositoryformatversion access locksverify"
	}
	return slices.Contains(strings.Fields(names), s.name)
}

// addsOnlyHarmless reports whether each setting of a proposed configuration is
// harmless, or is in the present one.
func addsOnlyHarmless(present, proposed string) bool {
	old, _ := gitSettings(present)
	settings, plain := gitSettings(proposed)
	for s := range settings {
		if !s.harmless() && !old[s] {
			return false
		}
	}
	return plain
}

// gitSettings reads configuration in the plain form that git writes: a heading or
// a setting to a line. It gives up at anything that git might read another way.
func gitSettings(text string) (settings map[gitSetting]bool, plain bool) {
	var (
		heading        = regexp.MustCompile(`^\[([A-Za-z0-9-]+)( "(?:[^"\\]|\\.)*")?\]$`)
		assignment     = regexp.MustCompile(`^([A-Za-z][A-Za-z0-9-]*)(?:[ \t]*=[ \t]*(.*))?$`)
		needlessQuotes = regexp.MustCompile(`^"([\w./-]+)"$`)
		s              gitSetting
	)
	settings = map[gitSetting]bool{}
	for line := range strings.Lines(text) {
		line = strings.Trim(line, " \t\r\n")
		if line == "" || line[0] == '#' || line[0] == ';' {
			continue
		}
		if strings.HasSuffix(line, `\`) || strings.Contains(line, "\x00") {
			return settings, false
		}
		if match := heading.FindStringSubmatch(line); match != nil {
			s.section, s.subsection = strings.ToLower(match[1]), match[2]
			continue
		}
		match := assignment.FindStringSubmatch(line)
		if match == nil {
			return settings, false
		}
		s.name, s.value = strings.ToLower(match[1]), needlessQuotes.ReplaceAllString(match[2], "$1")
		settings[s] = true
	}
	return settings, true
}
