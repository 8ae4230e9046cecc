package wire

import (
	"github.com/berth/berth/internal/guest/search"
	"github.com/berth/berth/internal/guest/workfile"
)

// The methods behind the file tools. They work in the guest's own root and, but
// for the first, take canonical paths relative to it; see package workfile.
const (
	ToolResolve Method[[]Name, []workfile.Resolved]           = "tool.resolve"
	ToolView    Method[workfile.ViewRequest, workfile.View]   = "tool.view"
	ToolOpen    Method[string, None]                          = "tool.open"
	ToolChange  Method[[]workfile.Change, []workfile.Changed] = "tool.change"
	ToolFind    Method[search.Query, search.Found]            = "tool.find"
	ToolLines   Method[search.LinesRequest, search.Page]      = "tool.lines"
)

// Name is a path as a model gave it.
type Name struct {
	Path string
	// KeepLink means a last link itself rather than what it leads to.
	KeepLink bool
}
