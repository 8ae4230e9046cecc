package main

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/berth/berth/api"
	"github.com/berth/berth/client"
	"github.com/berth/berth/internal/dev/berthtest"
	"github.com/berth/berth/internal/dev/gittest"
	"github.com/berth/berth/internal/dev/need"
)

// databaseForPods relays the fleet's PostgreSQL to the node's address, and
// returns its URL there.
func (f *fleet) databaseForPods() string {
	node := f.cluster.Kubectl("get", "nodes", "-o", "jsonpath={.items[0].status.addresses[0].address}")
	l, err := net.Listen("tcp", net.JoinHostPort(node, "0"))
	if err != nil {
		need.Skip(f, "needs to run on the cluster's node, as .ci/kubernetes.sh run does: %v", err)
	}
	f.Cleanup(func() { _ = l.Close() })
	pass := func(to, from net.Conn) {
		_, _ = io.Copy(to, from)
		_ = to.Close()
	}
	go func() {
		for pod, err := l.Accept(); err == nil; pod, err = l.Accept() {
			if database, err := net.Dial("unix", f.database+"/.s.PGSQL.5432"); err == nil {
				go pass(pod, database)
				go pass(database, pod)
			}
		}
	}()
	return "postgres://postgres@" + l.Addr().String() + "/postgres?sslmode=disable"
}

// deploy follows docs/deploy.md, except that berth is put on the shared volume of
// the tests' image instead of being built into one. It returns a way to trust
// the servers.
func (f *fleet) deploy() *http.Transport {
	c, dir := f.cluster, gittest.Dir(f)
	berthtest.Must(f,
		exec.Command(need.Program(f, "openssl"), "req", "-x509", "-nodes", "-newkey", "rsa:2048", "-subj", "/CN=berth",
			"-addext", "subjectAltName=DNS:berth.example.com", "-keyout", dir+"/key", "-out", dir+"/cert").Run())
	c.System("", "create", "secret", "tls", "berth-tls", "--key", dir+"/key", "--cert", dir+"/cert")
	c.System("", "create", "secret", "generic", "berth-store", "--from-literal", "url="+f.databaseForPods())
	c.Submit(strings.NewReplacer("buildpack-deps:scm", c.Image, "guest =", "# guest =", "cpus = 1", "cpus = 0.5",
		"cpu: 500m", "cpu: 100m", "image: localhost/berth:dev", "image: "+c.Image+`
          command: [sh, -c, 'until [ -x /state/bin/berth ]; do sleep 0.1; done; exec /state/bin/berth "$@"', sh]`).
		Replace(c.Manifest("server.yaml")))
	f.eventually("both replicas' containers run", func() error {
		if phases := c.System("", "get", "pods",
			"-o", "jsonpath={.items[*].status.phase}"); phases != "Running Running" {
			return errors.New(phases)
		}
		return nil
	})
	f.Cleanup(func() {
		if f.Failed() {
			f.Log(c.System("", "logs", "--selector", "app.kubernetes.io/name=berth", "--tail", "20"))
		}
	})
	program, err := os.ReadFile(need.Program(f, "berth"))
	berthtest.Must(f, err)
	c.System(string(program), "exec", "-i", "deployment/berth", "--", "sh",
		"-ec", "mkdir /state/bin; cd /state/bin; cat >new; chmod 755 new; mv new berth")
	c.System("", "rollout", "status", "--timeout", "3m", "deployment/berth")

	trusted := x509.NewCertPool()
	trusted.AppendCertsFromPEM([]byte(gittest.Read(f, dir, "cert")))
	return &http.Transport{TLSClientConfig: &tls.Config{RootCAs: trusted, ServerName: "berth.example.com"}}
}

func TestFleetRunsFromItsManifests(t *testing.T) {
	f := newFleet(t)
	transport := f.deploy()
	token := f.cluster.System("", "exec", "deployment/berth", "--", "sh", "-ec", `cd /state; PATH=/state/bin:$PATH
		git config --global user.name Test; git config --global user.email test@example.com
		{ git init -b main shop; git -C shop commit --allow-empty -m Start; berth repo add shop shop; } >&2
		berth token create ops --role operator`)
	var names []string
	var replicas []replica
	for line := range strings.Lines(
		f.cluster.System("", "get", "pods", "--no-headers", "-o", "custom-columns=A:.metadata.name,B:.status.podIP")) {
		fields := strings.Fields(line)
		c, err := client.New(client.Options{
			Server: "https://" + fields[1] + ":7433", Token: token, Transport: transport,
		})
		berthtest.Must(t, err)
		names, replicas = append(names, fields[0]), append(replicas,
			replica{Workspace: c.Named("shop", "task"), client: c})
	}
	_, err := replicas[0].client.Create(t.Context(), api.CreateRequest{Name: "task", Dir: "shop"})
	berthtest.Must(t, err)
	_, err = replicas[1].try(t.Context(), "echo one >a; git add a; git commit -qm One; echo two >b")
	berthtest.Must(t, err)

	echo, err := replicas[1].Start(t.Context(), api.ExecRequest{Argv: []string{"cat"}, Stdin: true})
	berthtest.Must(t, err)

	f.cluster.System("", "delete", "pod", names[0]) // the owner, as in a rolling update
	if got, err := replicas[1].try(t.Context(), "git log -1 --format=%s; cat a b"); got != "One\none\ntwo" {
		t.Fatalf("the other replica finds %q, %v", got, err)
	}
	berthtest.Must(t,
		replicas[1].Input(t.Context(), api.InputRequest{Handle: echo.Handle}, strings.NewReader("still running")))
	f.read(replicas[1], &follower{FollowRequest: api.FollowRequest{Handle: echo.Handle}}, "still running")
	_, err = replicas[1].Merge(t.Context(), api.MergeRequest{})
	berthtest.Must(t, err)
	_, err = replicas[1].Remove(t.Context(), api.RemoveRequest{})
	berthtest.Must(t, err)
	if left := f.cluster.Kubectl("get", "pods,networkpolicies", "-o", "name"); left != "" {
		t.Errorf("the cluster still has %s", left)
	}
}
