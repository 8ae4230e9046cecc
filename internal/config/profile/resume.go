package profile

import (
	"regexp"
	"slices"
	"strings"
)

// resuming is how one agent keeps and resumes its conversations.
type resuming struct {
	// paths hold them in a home, and hold no login but in a [Database].
	paths string
	// flag comes before a conversation's id.
	flag string
	// batch is the subcommand that runs the agent with no screen, if it has one.
	batch string
	// choosers are the arguments with which a user picks a conversation, or has none.
	choosers string
	// unattended are the flags with which it asks nothing.
	unattended string
}

var resumers = map[string]resuming{
	Claude: {
		paths: ".claude/projects .claude/file-history .claude/plans .claude/tasks .claude/todos .claude/history.jsonl",
		flag:  "--resume", choosers: "-r --resume -c --continue --session-id --from-pr --teleport",
		unattended: "-p --print",
	},
	Codex: {
		paths: ".codex/sessions .codex/archived_sessions .codex/session_index.jsonl .codex/history.jsonl",
		flag:  "resume", batch: "exec", choosers: "resume fork",
	},
	Gemini: {
		paths: ".gemini/tmp .gemini/history .gemini/projects.json",
		flag:  "--resume", choosers: "-r --resume --session-id --session-file",
		unattended: "-p --prompt --acp --list-sessions",
	},
	Opencode: {
		paths: ".local/share/opencode/storage " + opencodeDatabase + " " + opencodeDatabase + "-wal",
		flag:  "--session", batch: "run", choosers: "-s --session -c --continue",
	},
}

// ConversationPaths are where the known agents keep their conversations, relative to a home.
func ConversationPaths() (paths []string) {
	for _, r := range resumers {
		paths = append(paths, strings.Fields(r.paths)...)
	}
	slices.Sort(paths)
	return paths
}

// options are the arguments before any "--".
func options(argv []string) []string {
	if end := slices.Index(argv, "--"); end > 0 {
		return argv[1:end]
	}
	return argv[1:]
}

func hasAny(argv []string, words string) bool {
	return slices.ContainsFunc(options(argv), func(arg string) bool {
		name, _, _ := strings.Cut(arg, "=")
		return slices.Contains(strings.Fields(words), name)
	})
}

// CanResume reports whether a command line is that of a known agent's own program,
// and leaves the choice of a conversation open.
func CanResume(name string, argv []string) bool {
	r, known := resumers[name]
	return known && len(argv) > 0 && Of(argv[0]) == name && !hasAny(argv, r.choosers)
}

// OffersResume reports whether a command line opens an agent's screen with no task, so
// that its user may well want the last conversation.
func OffersResume(name string, argv []string) bool {
	if !CanResume(name, argv) {
		return false
	}
	r := resumers[name]
	// A word that follows no flag is a prompt or a subcommand.
	for i, arg := range argv[1:] {
		if before := argv[i]; !strings.HasPrefix(arg, "-") &&
			(i == 0 || before == "--" || !strings.HasPrefix(before, "-") || strings.Contains(before, "=")) {
			return false
		}
	}
	return !hasAny(argv, r.batch+" "+r.unattended+" -h --help -v -V --version")
}

// Resume adds the agent's own flag to a command line for which [CanResume] holds.
func Resume(name string, argv []string, id string) []string {
	r, at := resumers[name], 1
	// Its flags come first, since Codex's resume does not know all of those of exec.
	if hasAny(argv, r.batch) {
		at += len(options(argv))
	}
	return slices.Concat(argv[:at], []string{r.flag, id}, argv[at:])
}

// conversationID keeps what a sandbox says from being read as a flag, or as a search.
var conversationID = regexp.MustCompile(`^[A-Za-z0-9][\w-]{0,127}$`)

// ConversationEvent is what every hook is told of the conversation.
type ConversationEvent struct {
	Name       string `json:"hook_event_name"`
	ID         string `json:"session_id"`
	Transcript string `json:"transcript_path"`
}

// Resumable reports whether an agent's event names a conversation that it keeps. Only
// opencode has no file for each.
func (e ConversationEvent) Resumable(name string) bool {
	_, known := resumers[name]
	return known && conversationID.MatchString(e.ID) && (e.Transcript != "" || name == Opencode)
}

// Prompts reports whether the user has just sent a prompt.
func (e ConversationEvent) Prompts() bool {
	return e.Name == "UserPromptSubmit" || e.Name == "BeforeAgent"
}
