package tools

import (
	"context"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/gate"
	"github.com/berth/berth/internal/protocol/wire"
	"github.com/berth/berth/tool"
)

const (
	maxSkill     = 60 << 10
	skillsListed = 50
)

type skillArgs struct {
	Name string `json:"name" jsonschema:"The skill's name. Give an empty one to list the skills."`
}

func newSkill() tool.Tool {
	const description = "Load a skill: the project's own instructions for a kind of task, " +
		"from NAME/SKILL.md in .agents/skills, .claude/skills or .skills. " +
		"Files that it mentions are beside it. With an empty name, list the skills and when to use each."
	return Viewing("Skill", description, func(ctx context.Context, v View, a skillArgs) (tool.Plan, error) {
		name := strings.TrimPrefix(strings.TrimSpace(a.Name), "/")
		if strings.ContainsAny(name, `/\`) || strings.HasPrefix(name, ".") {
			return tool.Plan{}, fault.New(fault.Invalid, "%.80q is not a skill's name", name)
		}
		at, text, err := v.findSkill(ctx, name)
		run := func(context.Context) (tool.Result, error) { return tool.Result{Text: text}, nil }
		if fault.Is(err, fault.NotFound) && name == "" {
			text = fault.From(err).Hint
			return tool.Plan{Run: run}, nil
		}
		// What was approved is these bytes, whatever becomes of the file.
		return tool.Plan{Requires: at.needs(gate.Read), Identity: text, Summary: at.Path, Run: run}, err
	})
}

func (v View) skillDirs() (dirs []string) {
	tops := slices.AppendSeq([]string{v.Root()}, maps.Keys(v.Policy.Places.Checkouts))
	slices.Sort(tops)
	for _, top := range slices.Compact(tops) {
		dirs = append(dirs, top+"/.agents/skills", top+"/.claude/skills", top+"/.skills")
	}
	return dirs
}

// findSkill goes by the directory's name, and then by the name in the front
// matter. When it finds none, its hint lists those that there are.
func (v View) findSkill(ctx context.Context, name string) (resolvedPath, string, error) {
	for _, dir := range v.skillDirs() {
		at, err := v.resolve(ctx, path.Join(dir, name, "SKILL.md"))
		if name != "" && err == nil && at.Exists {
			text, err := v.readSkill(ctx, at)
			return at, text, err
		}
	}
	var list []string
	for _, dir := range v.skillDirs() {
		start, err := v.resolve(ctx, dir)
		if err != nil || !start.Dir {
			continue
		}
		entries, err := v.guest.Files(v.Root()).List(ctx, start.Path)
		if err != nil {
			return resolvedPath{}, "", err
		}
		for _, entry := range entries {
			at, err := v.resolve(ctx, path.Join(start.Path, entry.Name, "SKILL.md"))
			if err != nil || !at.Exists || v.Policy.Judge(at.needs(gate.Read)...).Effect != gate.Allow {
				continue
			}
			text, err := v.readSkill(ctx, at)
			if err == nil && name != "" && frontMatter(text, "name") == name {
				return at, text, nil
			}
			if err == nil && len(list) < skillsListed {
				list = append(list, fmt.Sprintf("%s (%s): %.300s", entry.Name, at, frontMatter(text, "description")))
			}
		}
	}
	err := fault.New(fault.NotFound, "there is no skill %.80q", name)
	if list == nil {
		return resolvedPath{}, "", err.WithHint("This workspace has no skills.")
	}
	return resolvedPath{}, "", err.WithHint("The skills are:\n%s", strings.Join(list, "\n"))
}

func (v View) readSkill(ctx context.Context, at resolvedPath) (string, error) {
	_, file, err := wire.ToolOpen.Download(ctx, v.guest, at.Path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, maxSkill+1))
	switch {
	case err != nil:
		return "", err
	case len(text) > maxSkill:
		return "", fault.New(fault.Limit, "%s is over the limit of %d bytes for a skill", at, maxSkill).
			WithHint("Read it in parts")
	case len(text) == 0 || !utf8.Valid(text):
		return "", fault.New(fault.Invalid, "%s is empty, or not UTF-8", at)
	}
	return string(text), nil
}

// frontMatter returns a top-level scalar of the YAML that opens a text, joined
// into one line.
func frontMatter(text, key string) string {
	lines := strings.Split(strings.TrimPrefix(text, "\ufeff"), "\n")
	if strings.TrimSpace(lines[0]) != "---" {
		return ""
	}
	var words []string
	inside := false
	for _, line := range lines[1:] {
		if strings.TrimSpace(line) == "---" || inside && line != "" && !strings.ContainsAny(line[:1], " \t\r") {
			break
		}
		if value, is := strings.CutPrefix(line, key+":"); is {
			inside, line = true, strings.TrimLeft(value, " >|+-")
		}
		if inside {
			words = append(words, strings.Fields(line)...)
		}
	}
	return strings.Trim(strings.Join(words, " "), `"'`)
}
