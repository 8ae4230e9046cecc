package kubernetes

import (
	"crypto/rand"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/berth/berth/provider"
	"github.com/berth/berth/provider/guest"
	"github.com/berth/berth/provider/internal/container"
	"github.com/berth/berth/provider/kubernetes/internal/kube"
)

func pods() kube.Resource[pod] { return kube.Resource[pod]{API: "/api/v1", Plural: "pods"} }

func events() kube.Resource[event] { return kube.Resource[event]{API: "/api/v1", Plural: "events"} }

func claims() kube.Resource[claim] {
	return kube.Resource[claim]{API: "/api/v1", Plural: "persistentvolumeclaims"}
}

func policies() kube.Resource[policy] {
	return kube.Resource[policy]{API: "/apis/networking.k8s.io/v1", Plural: "networkpolicies"}
}

// The fields of the API's objects that berth sets or reads.
type (
	policy struct {
		kube.Head
		Spec struct {
			PodSelector struct {
				MatchLabels map[string]string `json:"matchLabels"`
			} `json:"podSelector"`
			PolicyTypes []string `json:"policyTypes"`
		} `json:"spec"`
	}
	claim struct {
		kube.Head
		Spec struct {
			AccessModes  []string  `json:"accessModes"`
			StorageClass string    `json:"storageClassName,omitempty"`
			Resources    resources `json:"resources"`
		} `json:"spec"`
	}
	pod struct {
		kube.Head
		Spec   podSpec   `json:"spec"`
		Status podStatus `json:"status,omitzero"`
	}
	podSpec struct {
		Containers     []podContainer    `json:"containers"`
		InitContainers []podContainer    `json:"initContainers,omitempty"`
		Volumes        []volume          `json:"volumes"`
		RestartPolicy  string            `json:"restartPolicy"`
		GraceSeconds   int               `json:"terminationGracePeriodSeconds"`
		MountToken     bool              `json:"automountServiceAccountToken"`
		ServiceLinks   bool              `json:"enableServiceLinks"`
		RuntimeClass   string            `json:"runtimeClassName,omitempty"`
		NodeSelector   map[string]string `json:"nodeSelector"`
		PullSecrets    []variable        `json:"imagePullSecrets,omitempty"`
		Security       podSecurity       `json:"securityContext"`
	}
	podSecurity struct {
		Seccomp struct {
			Type string `json:"type"`
		} `json:"seccompProfile"`
		FSGroup       int    `json:"fsGroup,omitempty"`
		FSGroupChange string `json:"fsGroupChangePolicy,omitempty"`
	}
	podContainer struct {
		Name          string     `json:"name"`
		Image         string     `json:"image"`
		Command       []string   `json:"command,omitempty"`
		Args          []string   `json:"args,omitempty"`
		Env           []variable `json:"env,omitempty"`
		Mounts        []mount    `json:"volumeMounts,omitempty"`
		Resources     resources  `json:"resources"`
		RestartPolicy string     `json:"restartPolicy,omitempty"`
		MessagePolicy string     `json:"terminationMessagePolicy"`
		Security      security   `json:"securityContext"`
	}
	security struct {
		User         int  `json:"runAsUser,omitempty"`
		Group        int  `json:"runAsGroup,omitempty"`
		NonRoot      bool `json:"runAsNonRoot,omitempty"`
		Escalation   bool `json:"allowPrivilegeEscalation"`
		Capabilities struct {
			Drop []string `json:"drop"`
			Add  []string `json:"add,omitempty"`
		} `json:"capabilities"`
	}
	variable struct {
		Name  string `json:"name"`
		Value string `json:"value,omitempty"`
	}
	mount struct {
		Name    string `json:"name"`
		Path    string `json:"mountPath"`
		SubPath string `json:"subPath,omitempty"`
	}
	volume struct {
		Name     string    `json:"name"`
		EmptyDir *struct{} `json:"emptyDir,omitempty"`
		Claim    struct {
			Name string `json:"claimName"`
		} `json:"persistentVolumeClaim,omitzero"`
	}
	resources struct {
		Requests map[string]string `json:"requests,omitempty"`
		Limits   map[string]string `json:"limits,omitempty"`
	}
	podStatus struct {
		Phase, Reason, Message                   string
		Conditions                               []struct{ Type, Status, Message string }
		InitContainerStatuses, ContainerStatuses []containerStatus
	}
	containerStatus struct {
		Name, Image      string
		State, LastState states
	}
	states struct{ Waiting, Running, Terminated *state }
	state  struct {
		Reason, Message string
		ExitCode        int
	}
	event struct{ Reason, Message string }
)

const (
	guestContainer = "workspace"
	guestUser      = 65530
	// readyFile appears once the guest has been copied in.
	readyFile = guest.Dir + "/ready"
	// waitScript gives up after five minutes or more, in case the owner has died.
	waitScript = `i=0; until [ -e ` + readyFile + ` ]; do
		[ $((i += 1)) -lt 6000 ] || exit 1; sleep 0.05 2>/dev/null || sleep 1 || exit; done; exec "$@"`
)

// policy allows nothing in or out. The guest's stream does not use the network.
func (w workspace) policy() policy {
	object := policy{Head: w.head(w.name)}
	object.Spec.PodSelector.MatchLabels = map[string]string{selectorLabel: w.name}
	object.Spec.PolicyTypes = []string{"Ingress", "Egress"}
	return object
}

func (s *start) claim() claim {
	object := claim{Head: s.head(s.name)}
	object.Spec.AccessModes, object.Spec.StorageClass = []string{"ReadWriteOnce"}, s.StorageClass
	object.Spec.Resources.Requests = map[string]string{"storage": strconv.FormatInt(s.VolumeBytes, 10)}
	return object
}

// pod has a new name each time, so that a stream can never reconnect to a
// successor's guest.
func (s *start) pod() pod {
	c := s.container(guestContainer, s.spec.Image)
	c.Command = literal(s.guestArgv(waitScript, container.ListenFlag))
	c.Mounts = []mount{{Name: "guest", Path: guest.Dir}, {Name: "files", Path: s.spec.Dir}}
	c.Security.User, c.Security.Group, c.Security.NonRoot = guestUser, guestUser, true
	spec := podSpec{
		Containers:    []podContainer{c},
		Volumes:       []volume{{Name: "guest", EmptyDir: &struct{}{}}, {Name: "files", EmptyDir: &struct{}{}}},
		RestartPolicy: "Never", GraceSeconds: 1, RuntimeClass: s.RuntimeClass,
		NodeSelector: map[string]string{"kubernetes.io/os": "linux", "kubernetes.io/arch": s.Architecture},
	}
	spec.Security.Seccomp.Type = "RuntimeDefault"
	maps.Copy(spec.NodeSelector, s.NodeSelector)
	if s.VolumeBytes > 0 {
		spec.Volumes[1].EmptyDir, spec.Volumes[1].Claim.Name = nil, s.name
		// By default the kubelet would change every file's mode at each start.
		spec.Security.FSGroup, spec.Security.FSGroupChange = guestUser, "OnRootMismatch"
	}
	for _, name := range s.PullSecrets {
		spec.PullSecrets = append(spec.PullSecrets, variable{Name: name})
	}
	if s.spec.MountAt != "" {
		s.mountRoot(&spec)
	}
	for _, sidecar := range s.spec.Sidecars {
		spec.InitContainers = append(spec.InitContainers, s.sidecar(sidecar))
	}
	return pod{Head: s.head(s.name + "-" + strings.ToLower(rand.Text()[:6])), Spec: spec}
}

// mountRoot divides the volume between the workspace's directory and its root. An init
// container makes the two folders, because the kubelet's would belong to root.
func (s *start) mountRoot(spec *podSpec) {
	own := &spec.Containers[0]
	own.Mounts[1].SubPath = "dir"
	own.Mounts = append(own.Mounts, mount{Name: "files", Path: s.spec.MountAt, SubPath: "root"})
	c := s.container("folders", s.spec.Image)
	c.Security, c.Mounts = own.Security, []mount{{Name: "files", Path: guest.Dir}}
	c.Command = []string{"mkdir", "-p", guest.Dir + "/dir", guest.Dir + "/root"}
	spec.InitContainers = append(spec.InitContainers, c)
}

// guestArgv runs a shell script that has the guest's command line in "$@".
func (s *start) guestArgv(script, flag string) []string {
	return slices.Concat(scriptArgv(script), s.guestCommand, []string{flag})
}

func scriptArgv(script string) []string { return []string{"sh", "-c", script, "sh"} }

func (s *start) container(name, image string) podContainer {
	c := podContainer{Name: name, Image: image, MessagePolicy: "FallbackToLogsOnError"}
	c.Resources.Limits = map[string]string{}
	c.Security.Capabilities.Drop = []string{"ALL"}
	if bytes := s.spec.Limits.MemoryBytes; bytes > 0 {
		c.Resources.Limits["memory"] = strconv.FormatInt(bytes, 10)
	}
	if cpus := s.spec.Limits.CPUs; cpus > 0 {
		c.Resources.Limits["cpu"] = fmt.Sprintf("%.0fm", math.Ceil(cpus*1000))
	}
	return c
}

// sidecar is an init container that keeps running, and so ends with the guest.
func (s *start) sidecar(of provider.Sidecar) podContainer {
	c := s.container(sidecarName(of.Name), of.Image)
	c.RestartPolicy, c.Args, c.Security.Capabilities.Add = "Always", literal(of.Command), s.ServiceCapabilities
	for _, entry := range of.Env {
		name, value, _ := strings.Cut(entry, "=")
		c.Env = append(c.Env, variable{name, escape(value)})
	}
	return c
}

// escape keeps the kubelet from expanding $(NAME) and $$.
func escape(text string) string { return strings.ReplaceAll(text, "$", "$$") }

func literal(argv []string) (escaped []string) {
	for _, arg := range argv {
		escaped = append(escaped, escape(arg))
	}
	return escaped
}
