package api

import "time"

// FileRequest names a file or a directory, relative to the workspace or
// absolute inside it. Empty is the workspace's root.
type FileRequest struct {
	Path string `json:"path,omitempty"`
	// Offset and Length are for reading a part of a file. A Length of zero reads
	// to the end.
	Offset int64 `json:"offset,omitempty"`
	Length int64 `json:"length,omitempty"`
}

// File describes an entry of a directory.
type File struct {
	Name string `json:"name"`
	// Kind is file, directory, symlink or other.
	Kind string `json:"kind"`
	// Mode holds the permission bits.
	Mode     uint32    `json:"mode"`
	Size     int64     `json:"size"`
	Modified time.Time `json:"modified"`
	// Target is where a symlink points.
	Target string `json:"target,omitempty"`
}

// FileList is a directory's entries, by name.
type FileList struct {
	Files []File `json:"files"`
}

// Upload describes a file's content ahead of it. Size and SHA256 are optional.
// Nothing is written unless the content turns out to have those that are given.
type Upload struct {
	Path string `json:"path"`
	Size int64  `json:"size,omitempty"`
	// SHA256 is in hex.
	SHA256 string `json:"sha256,omitempty"`
	// Mode holds the permission bits; zero keeps an existing file's.
	Mode uint32 `json:"mode,omitempty"`
}

// DirRequest names a directory to make, or to unpack an archive into.
type DirRequest struct {
	Path string `json:"path,omitempty"`
}

// RemoveFileRequest names a file, a link or a directory to delete.
type RemoveFileRequest struct {
	Path string `json:"path"`
	// Recursive allows a directory that is not empty.
	Recursive bool `json:"recursive,omitempty"`
}

// MoveFileRequest gives a file, a link or a directory another path.
type MoveFileRequest struct {
	From string `json:"from"`
	// To is the new path itself, never a directory to move it into.
	To string `json:"to"`
	// Replace allows a file or a link at To.
	Replace bool `json:"replace,omitempty"`
}
