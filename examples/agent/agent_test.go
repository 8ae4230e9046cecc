package main

import (
	"encoding/json"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/berth/berth"
	"github.com/berth/berth/api"
	"github.com/berth/berth/sdk"
)

// app serves the greeting that it read as it started, so a change needs a restart.
const app = `use IO::Socket::INET;
open(my $file, "<", "greeting") or die "there is no greeting\n";
my $greeting = <$file>;
my $server = IO::Socket::INET->new(LocalAddr => "127.0.0.1:8123", Listen => 1, ReuseAddr => 1) or die $!;
$| = 1;
print "listening\n";
while (my $client = $server->accept) { print $client $greeting; close $client }
`

const script = `
DevServer {"command": "perl app.pl", "ready": "listening"}
Write {"file_path": "greeting", "content": "hello\n"}
DevServer {"command": "perl app.pl", "ready": "listening"}
Bash {"command": "cat </dev/tcp/127.0.0.1/8123"}
Edit {"file_path": "greeting", "old_string": "hello", "new_string": "howdy"}
DevServer {"command": "perl app.pl", "ready": "listening"}
Bash {"command": "cat </dev/tcp/127.0.0.1/8123"}
`

func TestTheAgentDoesATaskWithItsDevServer(t *testing.T) {
	t.Run("embedded", func(t *testing.T) {
		s := newSite(t)
		runAgent(t, s)
		s.Runtime = got(sdk.From(berth.Open(s.ctx, berth.Options{})))(t)
		defer s.Close()
		checkWorkspace(t, s)
	})
	t.Run("remote", func(t *testing.T) {
		s := remote(t)
		token := s.berth("token", "create", "example", "--role", "agent")
		// With this home it would fail, if it ran a workspace itself.
		runAgent(t, s, "BERTH_SERVER="+s.url, "BERTH_TOKEN="+token, "BERTH_HOME=/dev/null")
		checkWorkspace(t, s)
	})
}

// runAgent runs the program against the scripted model, which is a server of its own.
func runAgent(t *testing.T, s *site, env ...string) {
	s.commit(map[string]string{"app.pl": app})
	model, _ := start(t, exec.Command(program(t, "internal/dev/modeltest/scripted"), script))
	s.env = append(append(s.env, env...), "AGENT_TEST_MAIN=1", "ANTHROPIC_BASE_URL="+nextLine(t, model))
	printed := s.run(got(os.Executable())(t), "-repo", s.repo, "Greet the visitors.")
	if !strings.Contains(printed, "The script has ended.") || !strings.HasSuffix(printed, "+howdy") {
		t.Errorf("the agent printed:\n%s", printed)
	}
	var heard []string
	must(t, json.Unmarshal([]byte(nextLine(t, model)), &heard))
	for i, want := range map[int]string{0: "there is no greeting", 2: ": running", 3: "hello", 6: "howdy"} {
		if !strings.Contains(heard[i], want) {
			t.Errorf("call %d gave %s, want %q", i, heard[i], want)
		}
	}
}

func checkWorkspace(t *testing.T, s *site) {
	ws := got(s.Find(s.ctx, s.repo, "task"))(t)
	for _, p := range got(ws.Processes(s.ctx))(t).Processes {
		if p.State != api.ProcessEnded {
			t.Errorf("%q was left running", p.Command)
		}
	}
	var reports []string
	for _, event := range s.events(ws, "workflow.activity") {
		reports = append(reports, event.Attrs["tool_use"]+" "+event.Attrs["status"])
	}
	if all := strings.Join(reports, ", "); all != "call_0 failed, call_2 running, call_5 running" {
		t.Errorf("the tool reported %s", all)
	}
}
