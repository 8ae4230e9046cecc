package wire

// The methods behind the file tools. They work in the guest's own root and, but
// for the first, take canonical paths relative to it; see package workfile.
const (
	ToolResolve Method[[]Name, []Resolved]  = "tool.resolve"
	ToolView    Method[ViewRequest, View]   = "tool.view"
	ToolOpen    Method[string, None]        = "tool.open"
	ToolChange  Method[[]Change, []Changed] = "tool.change"
	ToolFind    Method[Query, Found]        = "tool.find"
	ToolLines   Method[LinesRequest, Page]  = "tool.lines"
)

// Name is a path as a model gave it.
type Name struct {
	Path string
	// KeepLink means a last link itself rather than what it leads to.
	KeepLink bool
}

// Resolved is where a name leads.
type Resolved struct {
	// Path is canonical and relative to the tree, unless Outside is set: then
	// it is the absolute path at which the name leaves.
	Path    string
	Outside bool
	Exists  bool
	Dir     bool
}

// ViewRequest selects lines of a file. First counts from 1.
type ViewRequest struct {
	Path         string
	First, Count int
}

// View is part of a file.
type View struct {
	// Version changes whenever the content does.
	Version string
	Size    int64
	// Lines have no endings. More says that the file goes on after them, and
	// Total, if it does not, how many lines it has.
	Lines []Line
	More  bool
	Total int
	CRLF  bool
	// Binary holds a file that is not text: all of it if it is small enough for
	// a model, or else its start.
	Binary []byte
}

// Line is the start of a line, and the number of bytes left out.
type Line struct {
	Text string
	Cut  int64
}

// Operation is a way to change a file.
type Operation int

// The operations, with the fields of a [Change] that each uses.
const (
	OpPut     Operation = iota // Text
	OpReplace                  // Old, Text and All
	OpPatch                    // Hunks and MoveTo
	OpRemove
)

// Change is a change to one file.
type Change struct {
	Operation Operation
	Path      string
	// Seen is the version that an existing file must still have, unless Blind
	// is set. SeenTo is the same for a file that a move replaces.
	Seen, SeenTo string
	Blind        bool

	Text, Old string
	All       bool
	Hunks     []Hunk
	MoveTo    string
}

// Hunk is one run of changes with its context.
type Hunk struct {
	// Anchors are lines, such as a function's first, that come before it.
	Anchors []string
	// Lines each start with a space, - or +.
	Lines []string
	// AtEnd ties it to the end of the file.
	AtEnd bool
}

// Changed reports on a change.
type Changed struct {
	// Version is that of the new content.
	Version string
	Created bool
	// Count is the number of replacements or hunks.
	Count int
	// Excerpt shows the lines around the first of them.
	Excerpt string
	Notes   []string
}

// Filter selects files by their canonical paths, relative to the tree.
type Filter struct {
	// Dir is where to look. If git ignores it, all of it is searched, since it
	// was asked for by name.
	Dir string
	// A file must match one of Globs, if there are any, and none of Except.
	// Both are relative to Dir.
	Globs, Except []string
	// Names, if set, are patterns of which its base name must match one.
	Names []string
	// Hidden are absolute patterns for paths that must not show in any way.
	// Root is the tree's absolute path.
	Hidden []string
	Root   string
}

// Pattern is a regular expression as a search was asked for it.
type Pattern struct {
	Text       string
	IgnoreCase bool
	// Multiline lets a match span lines, and . match a newline.
	Multiline bool
}

// Query asks for the files that pass a filter and, if Pattern is set, match it.
type Query struct {
	Filter
	Pattern *Pattern
	// Survey looks at no file, and reports only what is ignored at the top.
	Survey bool
}

// Found is the answer to a [Query].
type Found struct {
	// Files are sorted. Overflow says that there were too many to list.
	Files    []string
	Overflow bool
	// Skipped names the first few of the Ignored paths that were passed over.
	Skipped []string
	Ignored int
	// DirIgnored says that Dir is itself ignored, so that no ignore rule applied.
	DirIgnored bool
}

// LinesRequest asks for one page of what matches in some files.
type LinesRequest struct {
	Pattern Pattern
	Files   []string
	// Count gives one line for each file, with the number of matching lines.
	Count         bool
	Numbers       bool
	Before, After int
	// Offset and Limit count lines of output.
	Offset, Limit int
}

// Page is output in the form of grep's.
type Page struct {
	Lines []string
	More  bool
}
