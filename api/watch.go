package api

// WatchRequest asks to hear of the changes in a directory.
type WatchRequest struct {
	// Path is as in a [FileRequest], or absolute in the sandbox's temporary directory.
	Path string `json:"path,omitempty"`
	// Recursive adds all directories beneath it, also those that are made later.
	Recursive bool `json:"recursive,omitempty"`
}

// FileEventKind says what has happened to a file.
type FileEventKind string

// The kinds of file event.
const (
	FileWatching FileEventKind = "watching" // the first event; it has no path
	FileCreated  FileEventKind = "created"  // it was made, or moved here
	FileWritten  FileEventKind = "written"
	FileRemoved  FileEventKind = "removed"
	FileMoved    FileEventKind = "moved"   // it was moved away
	FileTouched  FileEventKind = "touched" // its mode or its times were set
)

// FileEvent is one change in a watched directory.
type FileEvent struct {
	Kind FileEventKind `json:"kind"`
	// Path is relative to that directory.
	Path string `json:"path,omitempty"`
	// File is what was at the path a moment later, if anything was.
	File *File `json:"file,omitempty"`
}
