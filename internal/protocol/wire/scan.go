package wire

import "github.com/berth/berth/internal/tree/scan"

// The methods behind checkpoints. Their lists can outgrow a message, so they
// travel as bulk data in package scan's encoding.
const (
	// LoadTree replaces the guest's scanner. Its upload is two lists of
	// records, the base and what has changed since.
	LoadTree Method[scan.Options, None] = "scan.load"
	// ScanTree finds what has changed.
	ScanTree Method[scan.Request, Changes] = "scan.scan"
	// ListChanges has the list of the last scan's changes to download, when that
	// was too long to send along.
	ListChanges Method[None, None] = "scan.changes"
	// ListTree has a list of a path and all that is in it to download.
	ListTree Method[string, None] = "scan.list"
	// MeasureTree sums up paths. It fails with unsaved if a part cannot be listed.
	MeasureTree Method[MeasureRequest, scan.Extent] = "scan.measure"
	// ReadTree has the bytes of files to download; see [scan.NextFile].
	ReadTree Method[[]string, None] = "scan.read"
	// StageTree prepares a rewrite. Its upload is a list of edits and then, for
	// each that needs bytes, its index as eight bytes and the content. A true
	// request demands that the paths still are what the edits start from.
	StageTree Method[bool, None] = "scan.stage"
	// FinishTree commits the staged rewrite, or given false drops it. It
	// returns the paths that were left because something was in the way.
	FinishTree Method[bool, []string] = "scan.finish"
	// RedateTree has a list for [scan.Scanner.Redate] as its upload.
	RedateTree Method[None, None] = "scan.redate"
)

// MeasureRequest has the arguments of [scan.Measure].
type MeasureRequest struct {
	Root  string
	Paths []string
}

// Changes are what a scan found.
type Changes struct {
	// List is from [scan.EncodeScan], unless Long is true.
	List string
	Long bool
}
