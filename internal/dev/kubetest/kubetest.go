// Package kubetest gives a test a namespace of its own, with only the rights
// that deploy/rbac.yaml grants.
//
// BERTH_TEST_KUBERNETES names an administrator's kubeconfig; .ci/kubernetes.sh
// makes one. On another cluster, also name an image with git in
// BERTH_TEST_KUBERNETES_IMAGE, and busybox in BERTH_TEST_KUBERNETES_BARE_IMAGE.
package kubetest

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/berth/berth/internal/dev/need"
	"github.com/berth/berth/internal/state/statedir"
)

// Cluster is a namespace that is deleted when the test ends.
type Cluster struct {
	// Kubeconfig is the ServiceAccount's, and leads to Namespace.
	Kubeconfig, Namespace string
	Image, BareImage      string

	tb    testing.TB
	admin string
}

// New applies deploy/rbac.yaml under new names.
func New(tb testing.TB) *Cluster {
	tb.Helper()
	c := &Cluster{
		tb: tb, admin: need.Env(tb, "BERTH_TEST_KUBERNETES"),
		Kubeconfig: filepath.Join(tb.TempDir(), "kubeconfig"), Namespace: "berth-test-" + statedir.NewID(),
		Image:     cmp.Or(os.Getenv("BERTH_TEST_KUBERNETES_IMAGE"), "localhost/git:test"),
		BareImage: cmp.Or(os.Getenv("BERTH_TEST_KUBERNETES_BARE_IMAGE"), "localhost/busybox:test"),
	}
	need.Program(tb, "kubectl")
	system := c.Namespace + "-system"
	tb.Cleanup(func() { c.Kubectl("delete", "namespace", "--wait=false", "--ignore-not-found", c.Namespace, system) })
	c.run(c.Manifest("rbac.yaml"), "apply", "-f", "-")
	c.Kubectl("wait", "--for=create", "--timeout=2m", "serviceaccount/default")
	config := fmt.Sprintf(`{current-context: c, contexts: [{name: c, context: {cluster: c, user: u, namespace: %s}}],
 clusters: [{name: c, cluster: %s}], users: [{name: u, user: {token: %q}}]}`,
		c.Namespace, c.run("", "config", "view", "--minify", "--flatten", "-o", "jsonpath={.clusters[0].cluster}"),
		c.run("", "create", "token", "berth", "--namespace", system))
	if err := os.WriteFile(c.Kubeconfig, []byte("---\n"+config), 0o600); err != nil {
		tb.Fatal(err)
	}
	return c
}

// Manifest returns a file of deploy/ with this test's namespaces in it. The test
// must be in a package two directories down.
func (c *Cluster) Manifest(name string) string {
	c.tb.Helper()
	text, err := os.ReadFile(filepath.Join("..", "..", "deploy", name))
	if err != nil {
		c.tb.Fatal(err)
	}
	return strings.NewReplacer("berth-workspaces", c.Namespace, "berth-system",
		c.Namespace+"-system").Replace(string(text))
}

// Kubectl acts in the namespace as the administrator, and must succeed.
func (c *Cluster) Kubectl(args ...string) string {
	c.tb.Helper()
	return c.run("", append([]string{"--namespace", c.Namespace}, args...)...)
}

// System is [Cluster.Kubectl] in the server's namespace, with an input.
func (c *Cluster) System(stdin string, args ...string) string {
	c.tb.Helper()
	return c.run(stdin, append([]string{"--namespace", c.Namespace + "-system"}, args...)...)
}

// Submit makes objects as the administrator.
func (c *Cluster) Submit(manifest string, flags ...string) {
	c.tb.Helper()
	c.run(manifest, append([]string{"create", "-f", "-"}, flags...)...)
}

func (c *Cluster) run(stdin string, args ...string) string {
	c.tb.Helper()
	var stderr strings.Builder
	cmd := exec.Command("kubectl", append([]string{"--kubeconfig", c.admin}, args...)...)
	cmd.Stdin, cmd.Stderr = strings.NewReader(stdin), &stderr
	out, err := cmd.Output()
	if err != nil {
		c.tb.Fatalf("kubectl %s: %v\n%s", strings.Join(args, " "), err, &stderr)
	}
	return strings.TrimSpace(string(out))
}
