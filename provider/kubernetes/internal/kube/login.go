package kube

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	authv1 "k8s.io/client-go/pkg/apis/clientauthentication/v1"
	"k8s.io/client-go/rest"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
)

// reread is how long a login is used before the kubeconfig is read again, since
// its tokens and certificates are replaced in place.
const reread = time.Minute

// login is a way to make requests.
type login struct {
	config *rest.Config
	rest   *rest.RESTClient
	// expires is zero for one that is good until it is refused.
	expires time.Time
}

func logIn(ctx context.Context, t Target, env caller.Environ) (*login, error) {
	config, err := t.restConfig()
	if err != nil {
		return nil, err
	}
	l := &login{config: config, expires: time.Now().Add(reread)}
	if config.ExecProvider != nil && config.BearerToken+config.CertFile+string(config.CertData) == "" {
		got, err := runPlugin(ctx, config, env)
		if err != nil {
			hint := cmp.Or(strings.TrimSpace(config.ExecProvider.InstallHint), logInAgain)
			return nil, fault.New(fault.SandboxUnavailable,
				"the kubeconfig's login program %s failed: %w", config.ExecProvider.Command, err).WithHint("%s", hint)
		}
		config.BearerToken = got.Token
		config.CertData, config.KeyData = []byte(got.ClientCertificateData), []byte(got.ClientKeyData)
		l.expires = cmp.Or(got.ExpirationTimestamp, &metav1.Time{}).Time
	}
	config.ExecProvider = nil
	l.rest, err = newRESTClient(config)
	if err != nil {
		return nil, unusable(config.Host, err)
	}
	return l, nil
}

func newRESTClient(config *rest.Config) (*rest.RESTClient, error) {
	statuses := runtime.NewScheme()
	metav1.AddToGroupVersion(statuses, schema.GroupVersion{Version: "v1"})
	config.NegotiatedSerializer = serializer.NewCodecFactory(statuses).WithoutConversion()
	config.UserAgent, config.QPS, config.WarningHandler = "berth", -1, rest.NoWarnings{}
	// A dialer of its own keeps client-go from sharing connections between logins.
	config.Dial = (&net.Dialer{Timeout: 10 * time.Second}).DialContext
	// Under HTTP/2 a dead connection would hold up every request, for longer than a lease.
	config.NextProtos = []string{"http/1.1"}
	transport, err := rest.TransportFor(config)
	if err != nil {
		return nil, err
	}
	// The transport would add the token to a redirected request too.
	stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return rest.UnversionedRESTClientForConfigAndClient(config, &http.Client{Transport: transport, CheckRedirect: stay})
}

// runPlugin asks a kubeconfig's exec plug-in for credentials. client-go would do
// that too, but it keeps the answer in a cache that the whole process shares,
// looks on the process's PATH, cannot be cancelled, and prints the plug-in's errors
// on the process's standard error.
func runPlugin(ctx context.Context, config *rest.Config, env caller.Environ) (*authv1.ExecCredentialStatus, error) {
	plugin := config.ExecProvider
	request := authv1.ExecCredential{TypeMeta: metav1.TypeMeta{APIVersion: plugin.APIVersion, Kind: "ExecCredential"}}
	if plugin.ProvideClusterInfo {
		request.Spec.Cluster = &authv1.Cluster{}
		cluster, err := rest.ConfigToExecCluster(config)
		if err == nil {
			err = authv1.Convert_clientauthentication_Cluster_To_v1_Cluster(cluster, request.Spec.Cluster, nil)
		}
		if err != nil {
			return nil, err
		}
	}
	info, err := json.Marshal(request)
	if err != nil {
		return nil, err
	}

	// Through env, which looks for the command on the caller's PATH.
	cmd := exec.CommandContext(ctx, "/usr/bin/env", append([]string{"--", plugin.Command}, plugin.Args...)...)
	cmd.WaitDelay = time.Second
	cmd.Env = slices.Concat(os.Environ(), env, []string{"KUBERNETES_EXEC_INFO=" + string(info)})
	for _, v := range plugin.Env {
		cmd.Env = append(cmd.Env, v.Name+"="+v.Value)
	}
	out, err := cmd.Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return nil, fmt.Errorf("%w: %.500s", err, bytes.TrimSpace(exit.Stderr))
	} else if err != nil {
		return nil, err
	}
	var answer struct{ Status authv1.ExecCredentialStatus }
	err = json.Unmarshal(out, &answer)
	if err != nil || answer.Status.Token+answer.Status.ClientKeyData == "" {
		return nil, errors.New("it printed no credentials")
	}
	return &answer.Status, nil
}
