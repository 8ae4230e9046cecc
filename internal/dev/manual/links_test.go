package main

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func TestEveryLinkInTheManualLeadsSomewhere(t *testing.T) {
	pages, _ := filepath.Glob("../../../docs/*.md")
	link, heading, punctuation := regexp.MustCompile(`\]\(([\w./-]*)(?:#([\w-]+))?\)`),
		regexp.MustCompile(`(?m)^#+ (.*)$`), regexp.MustCompile(`[^\w -]`)
	for _, page := range append(pages, "../../../README.md", "../../../CONTRIBUTING.md") {
		text, err := os.ReadFile(page)
		if err != nil {
			t.Fatal(err)
		}
		for _, match := range link.FindAllStringSubmatch(string(text), -1) {
			target := text
			if match[1] != "" {
				target, err = os.ReadFile(filepath.Join(filepath.Dir(page), match[1]))
				if err != nil {
					t.Errorf("%s: %v", page, err)
					continue
				}
			}
			named := func(h []string) bool {
				return strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(h[1]), ""), " ", "-") == match[2]
			}
			if match[2] != "" && !slices.ContainsFunc(heading.FindAllStringSubmatch(string(target), -1), named) {
				t.Errorf("%s: %s has no heading #%s", page, match[1], match[2])
			}
		}
	}
}
