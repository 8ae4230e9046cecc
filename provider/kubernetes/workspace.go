package kubernetes

import (
	"context"
	"crypto/sha256"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/provider"
	"github.com/berth/berth/provider/internal/container"
	"github.com/berth/berth/provider/kubernetes/internal/kube"
)

const (
	selectorLabel   = "berth.place"
	fenceAnnotation = "berth.fence"
	teardownWait    = time.Minute
)

// workspace stands for a workspace's objects in one namespace.
type workspace struct {
	provider.Place
	client *kube.Client
	// name is the policy's and the claim's, and starts the Pods'.
	name string
}

func newWorkspace(client *kube.Client, at provider.Place) workspace {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q%q%q", at.Installation, at.Tenant, at.Workspace))
	return workspace{at, client, fmt.Sprintf("berth-%s-%x", labelSafe(at.Workspace), sum[:5])}
}

// labelSafe returns text if it can be a label and part of a name, or else its digest.
func labelSafe(text string) string {
	const allowed = "abcdefghijklmnopqrstuvwxyz0123456789-"
	if text != "" && len(text) <= 32 && strings.Trim(text, allowed) == "" && strings.Trim(text, "-") == text {
		return text
	}
	return container.Hash(text)
}

// head has the workspace's identity twice: labels to select by, and annotations
// that can hold any text.
func (w workspace) head(name string) kube.Head {
	meta := kube.Meta{
		Name:        name,
		Labels:      map[string]string{"app.kubernetes.io/managed-by": "berth", selectorLabel: w.name},
		Annotations: map[string]string{fenceAnnotation: strconv.FormatInt(w.Fence, 10)},
	}
	for key, value := range container.Labels(w.Place) {
		meta.Labels[key], meta.Annotations[key] = labelSafe(value), value
	}
	return kube.Head{Meta: meta}
}

func fenceOf(h kube.Head) int64 {
	fence, _ := strconv.ParseInt(h.Annotations[fenceAnnotation], 10, 64) // without one, any caller may take it over
	return fence
}

func (w workspace) checkFence(h kube.Head) error {
	if fenceOf(h) <= w.Fence {
		return nil
	}
	return fault.New(fault.Fenced, "another berth has taken over the Pod of this workspace; nothing was changed").
		WithHint("repeat the command")
}

// fence raises the workspace's fencing token to the caller's, and returns the
// version of the policy that holds it. That is empty if there is none, and none
// was to be made.
func (w workspace) fence(ctx context.Context, create bool) (version string, _ error) {
	for {
		want := w.policy()
		have, err := policies().Get(ctx, w.client, w.name)
		switch {
		case kube.Is(err, http.StatusNotFound) && !create:
			return "", nil
		case kube.Is(err, http.StatusNotFound):
			have, err = policies().Create(ctx, w.client, want)
			if !kube.Exists(err) { // any other conflict has been tried for long enough
				return have.ResourceVersion, err
			}
		case err != nil:
		case fenceOf(have.Head) >= w.Fence:
			err = w.checkFence(have.Head)
		default:
			want.ResourceVersion = have.ResourceVersion
			have, err = policies().Replace(ctx, w.client, w.name, want)
		}
		if !kube.Is(err, http.StatusConflict) {
			return have.ResourceVersion, err
		}
	}
}

// endPods deletes the workspace's Pods, and waits until they have gone.
func (w workspace) endPods(ctx context.Context) error {
	return until(ctx, "the Pod "+w.name+" has gone", func() (bool, error) {
		found, err := pods().List(ctx, w.client, "labelSelector", selectorLabel+"="+w.name)
		for i := 0; i < len(found) && err == nil; i++ {
			err = w.checkFence(found[i].Head)
			if err == nil && found[i].Deleted == "" {
				err = pods().Delete(ctx, w.client, found[i].Name, "")
			}
		}
		return len(found) == 0, err
	})
}

func (w workspace) tearDown(ctx context.Context, mode provider.Mode) error {
	ctx, cancel := context.WithTimeout(ctx, teardownWait)
	defer cancel()
	version, err := w.fence(ctx, false)
	if err == nil {
		err = w.endPods(ctx)
	}
	if err != nil || mode != provider.Destroy {
		return err
	}
	err = until(ctx, "the volume claim "+w.name+" has gone", func() (bool, error) {
		claim, err := claims().Get(ctx, w.client, w.name)
		if err == nil && claim.Deleted == "" {
			err = claims().Delete(ctx, w.client, w.name, "")
		}
		if noClaims(err) {
			return true, nil
		}
		return false, err
	})
	if err != nil || version == "" {
		return err
	}
	// Last, so that no Pod is ever without it.
	return policies().Delete(ctx, w.client, w.name, version)
}

// noClaims allows for a role that may not use volumes, and so has made none.
func noClaims(err error) bool {
	return kube.Is(err, http.StatusNotFound) || kube.Is(err, http.StatusForbidden)
}

// list finds a workspace by any of its objects.
func list(ctx context.Context, client *kube.Client, installation string) (places []provider.Place, _ error) {
	index := map[provider.Place]int{}
	for _, r := range []kube.Resource[kube.Head]{
		kube.Resource[kube.Head](policies()), kube.Resource[kube.Head](pods()), kube.Resource[kube.Head](claims()),
	} {
		found, err := r.List(ctx, client, "labelSelector", container.InstallationLabel+"="+labelSafe(installation))
		if err != nil && (r.Plural != claims().Plural || !noClaims(err)) {
			return nil, err
		}
		for _, h := range found {
			at := container.PlaceOf(h.Annotations)
			at.Installation = installation
			i, seen := index[at]
			if !seen {
				i, index[at] = len(places), len(places)
				places = append(places, at)
			}
			places[i].Fence = max(places[i].Fence, fenceOf(h))
		}
	}
	return places, nil
}
