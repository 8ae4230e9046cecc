package infer

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/tailscale/hujson"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/config/contract"
	"github.com/berth/berth/internal/config/tomlfile"
)

// devcontainer is as much of a devcontainer.json as a contract can express,
// or is worth a note.
type devcontainer struct {
	Image                                                    string
	OnCreateCommand, UpdateContentCommand, PostCreateCommand json.RawMessage
	// A null value in RemoteEnv unsets the variable.
	ContainerEnv, RemoteEnv map[string]*string

	InitializeCommand, PostStartCommand, Build, DockerFile, DockerComposeFile, Features json.RawMessage
}

// addDevcontainer prefers the file's own commands to those drawn from lock files.
func (d *drafter) addDevcontainer() error {
	name := d.devcontainerFile()
	if name == "" {
		return nil
	}
	c, err := parseDevcontainer(d.text(name))
	if err != nil {
		return fault.New(fault.Invalid, "cannot read %s: %w", name, err).
			WithHint("write it as JSON; comments and trailing commas are allowed")
	}
	add(&d.Sources, name)
	var steps []contract.Setup
	for _, command := range []json.RawMessage{c.OnCreateCommand, c.UpdateContentCommand, c.PostCreateCommand} {
		more, ok := stepsOf("", command)
		if !ok {
			return fault.New(fault.Invalid, "%s has the command %.80s", name, command).
				WithHint("make it a string, a list of strings, or an object of those")
		}
		steps = append(steps, more...)
	}
	if len(steps) > 0 {
		d.Contract.Setup = steps
	}
	if image := strings.TrimSpace(c.Image); strings.Contains(image, "${") {
		d.note("the image of %s depends on a variable; name one under [container]", name)
	} else {
		d.Contract.Container.Image = image
	}
	d.addVariables(c.ContainerEnv)
	d.addVariables(c.RemoteEnv)
	if c.InitializeCommand != nil {
		d.note("initializeCommand runs on the host, so berth never runs it")
	}
	if c.PostStartCommand != nil {
		d.note("postStartCommand was left out; what has to keep running is a [[service]]")
	}
	if c.Build != nil || c.DockerFile != nil || c.Features != nil {
		d.note("berth builds no image and adds no features; build one and name it under [container]")
	}
	if c.DockerComposeFile != nil {
		d.note("dockerComposeFile was left out; each of its services can be a [[service]] with an image")
	}
	return nil
}

func (d *drafter) devcontainerFile() string {
	for _, pattern := range []string{
		".devcontainer/devcontainer.json", ".devcontainer.json", ".devcontainer/*/devcontainer.json",
	} {
		for _, name := range d.files {
			if matches, _ := path.Match(pattern, name); matches {
				return name
			}
		}
	}
	return ""
}

func parseDevcontainer(text string) (c devcontainer, err error) {
	if len(text) > tomlfile.MaxSize {
		return c, fmt.Errorf("it is larger than the limit of %s", tomlfile.Size(tomlfile.MaxSize))
	}
	// The parser wants a last comment to end in a line break.
	plain, err := hujson.Standardize([]byte(text + "\n"))
	if err == nil {
		err = json.Unmarshal(plain, &c)
	}
	return c, err
}

// stepsOf turns a command into steps. Those of an object, which a dev container
// runs side by side, come in the order of the file.
func stepsOf(name string, command json.RawMessage) (steps []contract.Setup, ok bool) {
	var (
		line string
		argv []string
	)
	switch {
	case command == nil || json.Unmarshal(command, &line) == nil:
		line = workspaceFolder().ReplaceAllLiteralString(line, "${PWD}")
		line = regexp.MustCompile(`\$\{containerEnv:(\w+)\}`).ReplaceAllString(line, "$${$1}")
	case json.Unmarshal(command, &argv) == nil:
		for i, arg := range argv {
			if i == 0 {
				arg = strings.TrimSpace(arg)
			}
			line += " " + word(workspaceFolder().ReplaceAllLiteralString(arg, "."))
		}
	case name == "" && bytes.HasPrefix(command, []byte("{")):
		object := json.NewDecoder(bytes.NewReader(command))
		for _, _ = object.Token(); object.More(); {
			key, _ := object.Token() // the file has been parsed once already
			var inner json.RawMessage
			_ = object.Decode(&inner)
			more, ok := stepsOf(fmt.Sprint(key, " "), inner)
			steps = append(steps, more...)
			if !ok {
				return nil, false
			}
		}
		return steps, true
	default:
		return nil, false
	}
	line = strings.TrimSpace(line)
	if line == "" {
		return nil, true
	}
	return []contract.Setup{{Command: contract.Command{Name: strings.TrimSpace(name), Run: line}}}, true
}

func workspaceFolder() *regexp.Regexp {
	return regexp.MustCompile(`\$\{(container|local)WorkspaceFolder\}`)
}

func (d *drafter) addVariables(variables map[string]*string) {
	inherited := regexp.MustCompile(`\$\{containerEnv:(\w+)[^}]*\}`)
	for _, name := range slices.Sorted(maps.Keys(variables)) {
		if variables[name] == nil {
			delete(d.Contract.Env, name)
			continue
		}
		switch value := strings.TrimSpace(*variables[name]); {
		case value == "${localEnv:"+name+"}" && len(caller.Pinned([]string{name + "="})) == 0:
			add(&d.Contract.Secrets, name)
		case strings.Contains(value, "${localEnv:"):
			d.note("the variable %q was left out, because it is made from the host's; "+
				"secrets passes one under its own name", name)
		default:
			value = workspaceFolder().ReplaceAllLiteralString(value, "${PWD}")
			d.Contract.Env[name] = inherited.ReplaceAllString(value, "$${$1}")
		}
	}
}
