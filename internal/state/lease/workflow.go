package lease

import (
	"crypto/rand"
	"fmt"
	"maps"
	"strconv"
	"strings"

	"github.com/berth/berth/api"
)

// Workflow is one run of a series of steps, such as a proof or a race, in the event log.
type Workflow struct {
	name, run string
	steps     int
}

// NewWorkflow gives the run an id of its own.
func NewWorkflow(name string, steps int) Workflow {
	return Workflow{name, strings.ToLower(rand.Text()[:12]), steps}
}

// Event describes what has happened to a step, counted from 1, or for 0 to the whole run.
func (w Workflow) Event(what string, step int, attrs map[string]string) api.Event {
	all := map[string]string{"workflow": w.name, "run": w.run, "steps": strconv.Itoa(w.steps)}
	maps.Copy(all, attrs)
	if step > 0 {
		all["step"] = strconv.Itoa(step)
	}
	return api.Event{ID: fmt.Sprintf("workflow-%s-%d-%s", w.run, step, what), Type: "workflow." + what, Attrs: all}
}
