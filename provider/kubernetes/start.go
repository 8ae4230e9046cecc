package kubernetes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/protocol/resumable"
	"github.com/berth/berth/provider"
	"github.com/berth/berth/provider/guest"
	"github.com/berth/berth/provider/internal/container"
	"github.com/berth/berth/provider/kubernetes/internal/kube"
)

// start is one attempt to give a workspace a guest.
type start struct {
	Options
	workspace
	spec    provider.Spec
	program guest.Program
	// guestCommand runs the guest that the Pod has.
	guestCommand []string
	podName      string
	// status is the last progress message.
	status string
}

func (s *start) report(message string) {
	if message != s.status {
		s.spec.Progress(message)
	}
	s.status = message
}

func (s *start) run(outer context.Context) (_ provider.Instance, err error) {
	if s.spec.Ticket != nil {
		return s.takeOver(outer)
	}
	ctx, cancel := context.WithTimeout(outer, s.StartWait)
	defer cancel()
	defer func() {
		if err != nil && ctx.Err() != nil && outer.Err() == nil {
			err = fault.New(fault.SandboxUnavailable, "the Pod did not start within %s; its last status was: %s",
				s.StartWait, s.status).
				WithHint("if it only needs longer, raise kubernetes.start_wait in config.toml")
		}
	}()
	if err := s.prepare(ctx); err != nil {
		return provider.Instance{}, err
	}
	defer func() {
		if err != nil {
			// The next start or teardown tries again.
			_ = pods().Delete(context.WithoutCancel(ctx), s.client, s.podName, "")
		}
	}()
	if err := s.createPod(ctx); err != nil {
		return provider.Instance{}, err
	}
	// A caller that was paused meanwhile must not get at its successor's volume.
	if _, err := s.fence(ctx, true); err != nil {
		return provider.Instance{}, err
	}
	s.report("copying berth's guest into the Pod")
	if err := s.install(ctx); err != nil {
		return provider.Instance{}, err
	}
	stream, err := resumable.Dial(ctx, s.spec.Lease, nil, s.connect)
	if err != nil {
		failure := fault.New(fault.SandboxUnavailable, "berth's guest does not run in the Pod: %w", err)
		return provider.Instance{}, failure.WithHint("check that kubernetes.architecture in config.toml is the image's")
	}
	return s.handshake(ctx, stream)
}

func (s *start) handshake(ctx context.Context, stream io.ReadWriteCloser) (provider.Instance, error) {
	instance, err := guest.Handshake(ctx, stream, s.spec)
	instance.Sidecar = s.sidecarState
	return instance, err
}

// prepare makes all that a Pod needs, and ends the earlier ones.
func (s *start) prepare(ctx context.Context) error {
	s.report("preparing a Pod in " + s.client.Target.Namespace)
	if _, err := s.fence(ctx, true); err != nil {
		return err
	}
	// A Pod on a node that is cut off never goes, but its guest has ended itself
	// after a lease.
	ending, cancel := context.WithTimeout(ctx, s.spec.Lease+5*time.Second)
	defer cancel()
	if err := s.endPods(ending); err != nil && ending.Err() == nil {
		return err
	}
	if s.VolumeBytes == 0 {
		return nil
	}
	// A quota counts a claim before it is found to exist, and so could refuse one that does.
	_, err := claims().Get(ctx, s.client, s.name)
	if kube.Is(err, http.StatusNotFound) {
		_, err = claims().Create(ctx, s.client, s.claim())
	}
	if kube.Exists(err) {
		return nil
	}
	return err
}

func (s *start) createPod(ctx context.Context) error {
	object := s.pod()
	s.podName = object.Name
	s.report("starting a Pod in " + s.client.Target.Namespace)
	// Nobody else has its name, so one that exists is from a try whose answer was lost.
	_, err := pods().Create(ctx, s.client, object)
	if err != nil && !kube.Exists(err) {
		return err
	}
	return s.await(ctx)
}

// await returns when the guest's container runs, or with why it never will.
func (s *start) await(ctx context.Context) error {
	began, images := time.Now(), pulls{}
	return until(ctx, "the Pod runs", func() (bool, error) {
		p, err := pods().Get(ctx, s.client, s.podName)
		if err != nil {
			return false, err
		}
		if p.guestState().Running != nil && p.Deleted == "" {
			return true, nil // a sidecar's failure is for the proof of readiness to report
		}
		if err := permanentFailure(p); err != nil {
			return true, err
		}
		retrying, err := images.check(p)
		if err != nil {
			return true, err
		} else if retrying != "" {
			s.report(retrying)
			return false, nil
		}
		stuck := s.reportEvents(ctx, p, time.Since(began))
		if stuck == "" || time.Since(began) < s.ScheduleWait {
			return false, nil
		}
		return false, fault.New(fault.SandboxUnavailable, "the cluster cannot schedule the Pod: %s", stuck).
			WithHint("see [limits] and [kubernetes] in config.toml; " +
				"if the cluster adds nodes on demand, raise kubernetes.schedule_wait")
	})
}

// guestState has no state set until the kubelet has reported one.
func (p pod) guestState() states {
	for _, c := range p.Status.ContainerStatuses {
		if c.Name == guestContainer {
			return c.State
		}
	}
	return states{}
}

// ended reports whether the guest has ended, or is about to.
func (p pod) ended() bool {
	return p.Status.Phase == "Failed" || p.Status.Phase == "Succeeded" || p.Deleted != "" ||
		p.guestState().Terminated != nil
}

// permanentFailure gives the cluster's reason for a failure that waiting will not fix.
func permanentFailure(p pod) error {
	for _, c := range slices.Concat(p.Status.InitContainerStatuses, p.Status.ContainerStatuses) {
		waiting := cmp.Or(c.State.Waiting, &state{})
		switch waiting.Reason {
		case "CreateContainerConfigError", "CreateContainerError", "RunContainerError", "CrashLoopBackOff":
			return cannotRun(c, cmp.Or(c.LastState.Terminated, waiting))
		}
		// A sidecar that keeps ending holds up the guest, and a recent kubelet
		// leaves it terminated between tries, never in CrashLoopBackOff.
		if c.State.Terminated != nil && (c.Name == guestContainer || c.LastState.Terminated != nil) {
			return cannotRun(c, c.State.Terminated)
		}
	}
	if p.ended() {
		return fault.New(fault.SandboxUnavailable, "the Pod was ended as it started: %s",
			cmp.Or(p.Status.Message, p.Status.Reason, "somebody deleted it")).
			WithHint("repeat the command")
	}
	return nil
}

func cannotRun(c containerStatus, why *state) error {
	hint := "check the service in berth.toml; " +
		"an image that steps down from root needs kubernetes.service_capabilities in config.toml"
	if c.Name == guestContainer {
		hint = "the image needs sh, cat, chmod and sleep"
	}
	return fault.New(fault.SandboxUnavailable, "the container %s cannot run %s: %s", c.Name, c.Image, why).
		WithHint("%s", hint)
}

func (s *state) String() string {
	reason := s.Reason
	if s.ExitCode != 0 {
		reason += fmt.Sprintf(" (exit code %d)", s.ExitCode)
	}
	return strings.TrimSuffix(reason+": "+strings.TrimSpace(s.Message), ": ")
}

// reportEvents tells the caller what the cluster is doing. It also returns that
// message if it says why the Pod has no node or no sandbox.
func (s *start) reportEvents(ctx context.Context, p pod, waited time.Duration) (stuck string) {
	for _, c := range p.Status.Conditions {
		if c.Type == "PodScheduled" && c.Status == "False" {
			s.report(c.Message)
			return c.Message
		}
	}
	if waited < 2*time.Second {
		return ""
	}
	found, _ := events().List(ctx, s.client, "fieldSelector", "involvedObject.uid="+p.UID) // a role may leave them out
	if len(found) == 0 {
		return ""
	}
	last := found[len(found)-1]
	s.report(last.Message)
	if last.Reason == "FailedCreatePodSandBox" {
		return last.Message
	}
	return ""
}

// install copies the guest in. Its container is waiting for that.
func (s *start) install(ctx context.Context) error {
	group, copying := errgroup.WithContext(ctx)
	for _, f := range s.program.Files {
		group.Go(func() error {
			err := kube.RetryExec(copying, func() error { return s.copyIn(copying, f) })
			if _, failed := errors.AsType[*kube.ExitError](err); failed {
				return fault.New(fault.SandboxUnavailable, "berth's guest could not be copied into the Pod: %w", err).
					WithHint("the image needs sh, cat, chmod and sleep")
			}
			return err
		})
	}
	return group.Wait()
}

func (s *start) copyIn(ctx context.Context, f guest.File) error {
	source, err := os.Open(f.Source)
	if err != nil {
		return err
	}
	defer source.Close()
	// A try that was cut short may have left a part, which cannot be written to.
	const script = `[ ! -e "$1" ] || chmod 755 "$1"; cat >"$1"; chmod 555 "$1"`
	argv := []string{"sh", "-ec", script, "sh", path.Join(guest.Dir, f.Name)}
	return s.client.Run(ctx, s.process(argv), source, io.Discard)
}

// connect makes one connection to the guest, which the first one starts.
func (s *start) connect(ctx context.Context) (io.ReadWriteCloser, error) {
	p, err := pods().Get(ctx, s.client, s.podName)
	if kube.Is(err, http.StatusNotFound) || err == nil && p.ended() {
		return nil, errors.Join(resumable.ErrGone, permanentFailure(p))
	}
	argv := s.guestArgv(`: >`+readyFile+`; exec "$@"`, container.BridgeFlag)
	return s.client.Open(s.process(argv)), nil
}

func (s *start) process(argv []string) kube.Process {
	return kube.Process{Pod: s.podName, Container: guestContainer, Argv: argv}
}
