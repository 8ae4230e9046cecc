package install

import (
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
)

const serverHeading = "[mcp_servers.berth]"

// tomlServer edits by the line, and then proves by parsing that nothing but
// berth's own table has changed.
func tomlServer(table []string) editor {
	return func(text, newline string, remove bool) (after string, notes []string, err error) {
		rest, server, err := splitServer(text)
		if err != nil {
			return "", nil, err
		}
		own := strings.Join(slices.Concat([]string{serverHeading}, table), newline) + newline
		switch {
		case remove && server != nil:
			after = withoutServer(text)
		case !remove && server == nil:
			after = own
			if text != "" {
				after = text + newline + own
			}
		default:
			if _, usual, _ := splitServer(own); !remove && !reflect.DeepEqual(server, usual) {
				notes = []string{keptServer}
			}
			return text, notes, nil
		}
		now, server, err := splitServer(after)
		if err != nil || !reflect.DeepEqual(now, rest) || (server == nil) != remove {
			return "", nil, errors.New("its mcp_servers are not written as tables under headings such as " +
				serverHeading)
		}
		return after, nil, nil
	}
}

// splitServer parses a file into berth's server and all the rest.
func splitServer(text string) (rest map[string]any, server any, err error) {
	rest = map[string]any{}
	if err := toml.Unmarshal([]byte(text), &rest); err != nil {
		if syntax, ok := errors.AsType[*toml.DecodeError](err); ok {
			line, _ := syntax.Position()
			err = fmt.Errorf("line %d: %w", line, err)
		}
		return nil, nil, err
	}
	if servers, ok := rest["mcp_servers"].(map[string]any); ok {
		server = servers["berth"]
		delete(servers, "berth")
		if len(servers) == 0 {
			delete(rest, "mcp_servers")
		}
	}
	return rest, server, nil
}

// withoutServer drops berth's table and those beneath it, each with the line
// break that set it apart. Comments that follow it belong to the next table.
func withoutServer(text string) string {
	ours := regexp.MustCompile(`^\s*\[\s*["']?mcp_servers["']?\s*\.\s*["']?berth["']?\s*[.\]]`)
	var kept, trailing strings.Builder
	inside, cut := false, []int(nil)
	for line := range strings.Lines(text) {
		switch trimmed := strings.TrimSpace(line); {
		case ours.MatchString(line):
			if !inside {
				cut = append(cut, kept.Len())
			}
			inside = true
			trailing.Reset()
		case !inside || strings.HasPrefix(trimmed, "["):
			kept.WriteString(trailing.String() + line)
			inside = false
			trailing.Reset()
		case trimmed == "" || trimmed[0] == '#':
			trailing.WriteString(line)
		default:
			trailing.Reset()
		}
	}
	after := kept.String() + trailing.String()
	for _, at := range slices.Backward(cut) {
		above := strings.TrimSuffix(strings.TrimSuffix(after[:at], "\n"), "\r")
		if at == len(after) || strings.HasSuffix(above, "\n") {
			after = above + after[at:]
		}
	}
	return after
}
