package git

// OnBranch reports whether HEAD is on the workspace's own branch.
func (s State) OnBranch() bool { return s.Head != "" && !s.Aside }

// NoRefs is the Refs of a state in which no ref differs from the user's.
const NoRefs = "none"

// WithoutRefs leaves HEAD, the index and the operation.
func (s State) WithoutRefs() State {
	s.Refs = ""
	return s
}
