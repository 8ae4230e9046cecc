package lease

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/clip"
)

// The sizes of an activity's texts, in bytes.
const (
	maxLabel   = 128
	maxMessage = 1024
)

// CallAttrs returns the attributes by which the events of one call are joined.
func CallAttrs(call api.CallRef) map[string]string {
	attrs := map[string]string{"session": call.Session, "execution": call.Execution, "tool_use": call.ToolUse}
	maps.DeleteFunc(attrs, func(_, value string) bool { return value == "" })
	return attrs
}

// CallOf reverses [CallAttrs].
func CallOf(e api.Event) api.CallRef {
	return api.CallRef{Session: e.Attrs["session"], Execution: e.Attrs["execution"], ToolUse: e.Attrs["tool_use"]}
}

// ActivityEvent checks an activity and returns its event, with every text redacted.
// The event's id cannot be that of another workspace's activity, or one of berth's own.
func ActivityEvent(workspace string, a api.Activity, redact func(string) string) (api.Event, error) {
	err := checkActivity(a)
	if err != nil {
		return api.Event{}, err
	}
	attrs := CallAttrs(a.CallRef)
	maps.Copy(attrs, map[string]string{
		"id": a.ID, "workflow": a.Name, "version": a.Version, "run": a.Run, "step": a.Step, "message": a.Message,
	})
	for _, key := range slices.Sorted(maps.Keys(attrs)) {
		limit := maxLabel
		switch key {
		case "message":
			limit = maxMessage
		case "tool_use":
			limit = api.MaxToolUseID
		}
		err := checkLine(key, attrs[key], limit)
		if err != nil {
			return api.Event{}, err
		}
	}
	for _, key := range []string{"id", "workflow", "version", "run", "step", "message"} {
		attrs[key] = clip.Head(redact(attrs[key]), maxMessage)
	}
	maps.DeleteFunc(attrs, func(_, value string) bool { return value == "" })
	attrs["status"] = string(a.Status)
	if a.Progress != (api.ActivityProgress{}) {
		attrs["done"] = strconv.FormatInt(a.Progress.Done, 10)
	}
	if a.Progress.Total > 0 {
		attrs["total"] = strconv.FormatInt(a.Progress.Total, 10)
	}
	e := api.Event{Type: "workflow.activity", Attrs: attrs}
	if a.ID != "" {
		e.ID = "activity-" + workspace + "-" + attrs["id"]
	}
	return e, nil
}

func checkActivity(a api.Activity) error {
	statuses := []api.ActivityStatus{
		api.ActivityStarted, api.ActivityRunning, api.ActivityCompleted, api.ActivityFailed, api.ActivityCanceled,
	}
	done, total := a.Progress.Done, a.Progress.Total
	switch {
	case strings.TrimSpace(a.Name) == "":
		return fault.New(fault.Invalid, "the activity has no name; nothing was published").
			WithHint("name its workflow, such as deploy")
	case !slices.Contains(statuses, a.Status):
		return fault.New(fault.Invalid, "an activity cannot have the status %.40q; nothing was published", a.Status).
			WithHint("choose from: started, running, completed, failed, canceled")
	case done < 0 || done > cmp.Or(total, done):
		return fault.New(fault.Invalid, "an activity cannot have done %d of %d; nothing was published", done, total).
			WithHint("count from 0 up to the total, or leave the total out")
	}
	return nil
}

func checkLine(field, text string, limit int) error {
	switch {
	case len(text) > limit:
		return fault.New(fault.Limit, "the activity's %s has %d bytes, over the limit of %d; nothing was published",
			field, len(text), limit).WithHint("keep long text in a file or an artifact")
	case !utf8.ValidString(text) || strings.ContainsFunc(text, unicode.IsControl):
		return fault.New(fault.Invalid, "the activity's %s is not one line of UTF-8 text; nothing was published",
			field).WithHint("leave out line breaks and other control characters")
	}
	return nil
}
