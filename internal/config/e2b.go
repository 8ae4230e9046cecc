package config

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/berth/berth/internal/config/tomlfile"
)

// E2B is how berth serve answers E2B's SDKs.
type E2B struct {
	Templates map[string]Template `toml:"templates"`
	// ForgetAfter is how long the files of a killed sandbox are kept. Zero is for ever.
	ForgetAfter tomlfile.Duration `toml:"forget_after"`
}

// Template is what a sandbox is made from. The zero value is a workspace with no
// repository, on the default provider.
type Template struct {
	Provider string `toml:"provider"`
	Image    string `toml:"image"`
	// Repository is registered for the caller's tenant, and brings its contract. From is
	// the commit to start from.
	Repository string            `toml:"repository"`
	From       string            `toml:"from"`
	Env        map[string]string `toml:"env"`
	CPUs       float64           `toml:"cpus"`
	Memory     tomlfile.Size     `toml:"memory"`
}

func (e E2B) check(f tomlfile.File) error {
	for _, name := range slices.Sorted(maps.Keys(e.Templates)) {
		if err := e.Templates[name].check(f, "e2b.templates."+name); err != nil {
			return err
		}
	}
	return offOrWithin(f, "e2b.forget_after", e.ForgetAfter, second, 3650*day)
}

func (t Template) check(f tomlfile.File, key string) error {
	if t.Image != "" && !IsImage(t.Image) {
		return f.Invalid(key+".image", "%q is not the name of an image", t.Image).WithHint("write it like debian:12")
	}
	if t.From != "" && t.Repository == "" {
		return f.Invalid(key+".from", "%s has a commit to start from, and no repository", key).
			WithHint("name a registered repository, or remove the line")
	}
	for _, name := range slices.Sorted(maps.Keys(t.Env)) {
		if name == "" || strings.ContainsAny(name, "= \x00") {
			return f.Invalid(key+".env", "%q is not the name of a variable", name).
				WithHint(`write it as env = { NAME = "value" }`)
		}
	}
	return cmp.Or(
		offOrWithin(f, key+".cpus", t.CPUs, minCPUs, maxCPUs),
		offOrWithin(f, key+".memory", t.Memory, minMemory, maxSize),
	)
}
