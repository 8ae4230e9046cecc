package httpapi

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/berth/berth/api"
	"github.com/berth/berth/client"
	"github.com/berth/berth/internal/dev/gittest"
)

func TestARemoteCallersSecretReachesTheSandboxAndNoProgramOnTheHost(t *testing.T) {
	s, bin := newSite(t), t.TempDir()
	gittest.Write(t, s.repo, map[string]string{"berth.toml": "secrets = ['AWS_PROFILE', 'SERVERS_OWN']\n"})
	seen := filepath.Join(bin, "seen")
	git := "#!/bin/sh\nenv >>" + seen + "\nexec " + got(exec.LookPath("git"))(t) + " \"$@\"\n"
	must(t, os.WriteFile(filepath.Join(bin, "git"), []byte(git), 0o755))
	r := s.start(func(server *Server) {
		env := server.Remote.Env
		server.Remote.Env = append(env, "PATH="+bin+":"+env.Get("PATH"), "SERVERS_OWN=private")
	})
	grant := api.Access{Secrets: []string{"AWS_PROFILE", "SERVERS_OWN"}}
	got(r.as(operator).Trust(t.Context(), api.TrustRequest{Dir: "shop", Grant: grant}))(t)
	ws := r.create("fix")
	must(t, ws.Stop(t.Context()))
	must(t, os.Remove(seen))

	var out strings.Builder
	ctx := client.WithEnv(t.Context(), []string{"AWS_PROFILE=tenant-a"})
	script := `echo "$AWS_PROFILE,$SERVERS_OWN"`
	got(ws.Exec(ctx, api.ExecRequest{Argv: []string{"sh", "-c", script}}, api.Streams{Stdout: &out}))(t)
	if out.String() != "tenant-a,\n" {
		t.Errorf("the command saw %q, want the caller's secret and not the server's variable", out.String())
	}
	if env := string(got(os.ReadFile(seen))(t)); strings.Contains(env, "tenant-a") ||
		!strings.Contains(env, "SERVERS_OWN") {
		t.Errorf("the server's git ran with:\n%s", env)
	}
}
