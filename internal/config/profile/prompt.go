package profile

import (
	"slices"
	"strings"
)

// WithPrompt adds a first prompt to an agent's command line, so that the agent takes it for
// no option and no subcommand. An unknown program gets it as its last argument.
func WithPrompt(argv []string, prompt string) []string {
	if prompt == "" {
		return argv
	}
	argv = slices.Clip(argv)
	switch Of(argv[0]) {
	case Gemini:
		return append(argv, "--prompt-interactive="+prompt)
	case Opencode:
		return append(argv, "--prompt="+prompt)
	case Claude, Codex:
		// The option before it may take any number of values.
		if !slices.Contains(argv, "--") {
			argv = append(argv, "--")
		}
	}
	// Not every parser honours "--": Claude Code's finds a subcommand behind it.
	if strings.HasPrefix(prompt, "-") {
		prompt = " " + prompt
	} else if !strings.ContainsAny(prompt, " \n") {
		prompt += " "
	}
	return append(argv, prompt)
}
