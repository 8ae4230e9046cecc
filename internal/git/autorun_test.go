package git

import "testing"

func TestFilesThatRunUnaskedAreKnownByTheirPaths(t *testing.T) {
	t.Parallel()
	rules := autorunRules{hooks: "tools/hooks", programs: []string{"store", "bin/clean.sh"}}
	for name, want := range map[string]string{
		"tools/hooks/pre-commit": "git", "tools": "git", "tools/other": "", "bin/clean.sh": "git", "store/a.go": "",
		".envrc": "direnv", "a/b/.ENVRC": "direnv", ".envrc.example": "", "a.code-workspace": "VS Code",
		".vscode": "VS Code", ".vscode/tasks.json": "VS Code", ".vscode/extensions.json": "", "tasks.json": "",
		".claude/hooks/a/b.sh": "Claude Code", ".config": "", "mise": "", ".github/workflows/ci.yml": "", "README": "",
	} {
		equal(t, name, rules.tool(name), want)
	}
	equal(t, "at the top", autorunRules{hooks: "."}.tool("pre-commit"), "git")
	equal(t, "with no rules", autorunRules{}.tool("pre-commit"), "")
}
