package kubernetes

import (
	"cmp"
	"slices"
	"strings"

	"github.com/berth/berth/fault"
)

// mostPulls is how often an image's pull may fail. The kubelet tries again by itself,
// after 10 seconds and then after 20.
const mostPulls = 3

// pulls follows the pulls of one Pod's images, by container.
type pulls map[string]pull

type pull struct {
	// state is how it was last seen waiting, and failure the last failed pull.
	state, failure state
	failures       int
}

// check fails once waiting for an image is of no use. Until then it says which pull is
// being tried again, if any.
func (all pulls) check(p pod) (retrying string, _ error) {
	for _, c := range slices.Concat(p.Status.InitContainerStatuses, p.Status.ContainerStatuses) {
		now, seen := *cmp.Or(c.State.Waiting, &state{}), all[c.Name]
		if now.Reason == "ErrImagePull" && now != seen.state {
			seen.failure, seen.failures = now, seen.failures+1
		}
		seen.state = now
		all[c.Name] = seen
		switch why := cmp.Or(seen.failure, now); now.Reason {
		case "ErrImageNeverPull", "InvalidImageName":
			return "", cannotPull(c, now)
		case "ErrImagePull", "ImagePullBackOff":
			if registryRefuses(c.Image, why.Message) || seen.failures >= mostPulls {
				return "", cannotPull(c, why)
			}
			retrying = "the cluster will pull " + c.Image + " again, after " + why.String()
		}
	}
	return retrying, nil
}

// registryRefuses tells a registry's answer, which another try would not change, from its outage.
func registryRefuses(image, message string) bool {
	message = strings.ToLower(strings.ReplaceAll(message, image, ""))
	return slices.ContainsFunc([]string{
		": not found", "manifest unknown", "name unknown", "does not exist", "no match for platform",
		"access denied", "denied:", "unauthorized", "403 forbidden",
	}, func(phrase string) bool { return strings.Contains(message, phrase) })
}

func cannotPull(c containerStatus, why state) error {
	return fault.New(fault.SandboxUnavailable, "the cluster cannot get the image %s: %s", c.Image, &why).
		WithHint("check its name and its registry; a private one needs kubernetes.pull_secrets in config.toml")
}
