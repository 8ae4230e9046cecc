package search

import (
	"strings"

	"github.com/berth/berth/fault"
)

// fileTypes has a line for each type: its names, then its extensions or, after
// =, a pattern for the whole base name.
const fileTypes = `asm: s S asm
c: c h
cpp c++: cpp cc cxx hpp hh hxx h inl
cs csharp: cs
css: css scss
dart: dart
docker: =*Dockerfile*
elixir: ex exs heex
go: go
haskell: hs lhs
html: html htm
java: java jsp
js javascript: js jsx mjs cjs vue
json: json
kotlin: kt kts
lua: lua
make: mk mak =[Mm]akefile =GNUmakefile
md markdown: md markdown mdx
objc: m h
perl: pl pm t
php: php phtml
proto protobuf: proto
py python: py pyi
r: R r Rmd
ruby rb: rb gemspec =Gemfile =Rakefile
rust rs: rs
scala: scala sbt
sh shell bash: sh bash zsh
sql: sql
svelte: svelte
swift: swift
tf terraform: tf tfvars
toml: toml
ts typescript: ts tsx mts cts
txt: txt
xml: xml xsd xsl
yaml yml: yaml yml
zig: zig`

// TypeNames returns the patterns for the base names of a type of file.
func TypeNames(fileType string) ([]string, error) {
	var known []string
	for line := range strings.Lines(fileTypes) {
		names, endings, _ := strings.Cut(line, ":")
		known = append(known, strings.Fields(names)[0])
		if !strings.Contains(" "+names+" ", " "+strings.ToLower(fileType)+" ") {
			continue
		}
		patterns := strings.Fields(endings)
		for i, ending := range patterns {
			var whole bool
			patterns[i], whole = strings.CutPrefix(ending, "=")
			if !whole {
				patterns[i] = "*." + ending
			}
		}
		return patterns, nil
	}
	return nil, fault.New(fault.Invalid, "there is no file type %.40q", fileType).
		WithHint("use glob, or one of: %s", strings.Join(known, " "))
}
