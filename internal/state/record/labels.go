package record

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/berth/berth/fault"
)

// The bounds of a workspace's labels. A list shows all of them for each workspace.
const (
	maxLabels     = 64
	maxLabelKey   = 256
	maxLabelValue = 4 << 10
)

// CheckLabels refuses labels that cannot be stored or selected by.
func CheckLabels(labels map[string]string) error {
	if len(labels) > maxLabels {
		return fault.New(fault.Limit, "a workspace can have at most %d labels", maxLabels)
	}
	for key, value := range labels {
		switch {
		case len(key) > maxLabelKey || len(value) > maxLabelValue:
			return fault.New(fault.Limit, "the label %.40q is too long", key).
				WithHint("a key can have %d bytes, and a value %d", maxLabelKey, maxLabelValue)
		case key == "" || strings.Contains(key, "=") || strings.ContainsFunc(key, unicode.IsControl):
			return fault.New(fault.Invalid, "%q cannot be the key of a label", key).
				WithHint("use printable text without =")
		case !utf8.ValidString(key) || !utf8.ValidString(value) || strings.ContainsRune(value, 0):
			return fault.New(fault.Invalid, "the label %q is not text", key).WithHint("use UTF-8 without a NUL byte")
		}
	}
	return nil
}

// ParseLabels reads KEY=value entries. It returns nil for none.
func ParseLabels(entries []string) (labels map[string]string, _ error) {
	for _, entry := range entries {
		key, value, found := strings.Cut(entry, "=")
		if !found {
			return nil, fault.New(fault.Invalid, "the label %.80q has no value", entry).
				WithHint("write it as KEY=VALUE")
		}
		if earlier, twice := labels[key]; twice && earlier != value {
			return nil, fault.New(fault.Invalid, "the label %.80q is given two values, and can have only one", key)
		}
		if labels == nil {
			labels = map[string]string{}
		}
		labels[key] = value
	}
	return labels, CheckLabels(labels)
}
