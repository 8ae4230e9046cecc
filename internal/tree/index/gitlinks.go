package index

import "bytes"

// HideGitlinks has [Index.Encode] mark as assume-unchanged the gitlinks that the
// function picks. Git status, diff and add do not enter such a folder, where
// they would obey the configuration of whatever repository is in it.
//
// That mark belongs to one file and is no part of the content: no entry that is
// read has that flag on a gitlink.
func (ix *Index) HideGitlinks(pick func(path string) bool) {
	for i, e := range ix.Entries {
		ix.Entries[i].hidden = e.Mode == modeGitlink && pick(e.Path)
	}
}

// All picks every gitlink.
func All(string) bool { return true }

// dropHiding reports whether some gitlink was not hidden.
func (ix *Index) dropHiding() (exposed bool) {
	for i := range ix.Entries {
		if e := &ix.Entries[i]; e.Mode == modeGitlink {
			exposed = exposed || e.Flags&AssumeUnchanged == 0
			e.Flags &^= AssumeUnchanged
		}
	}
	return exposed
}

// MayHaveGitlinks is a quick test of an index file that errs only towards yes:
// it looks for a gitlink's mode, and for the extension of a split index.
func MayHaveGitlinks(data []byte) bool {
	return bytes.Contains(data, []byte("\x00\x00\xe0\x00")) || bytes.Contains(data, []byte("link\x00"))
}
