package git

// OnBranch reports whether HEAD is on the workspace's own branch.
func (s State) OnBranch() bool { return s.Head != "" && !s.Aside }
