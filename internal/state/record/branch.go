package record

// UsersBranches names, by Rel, the repositories whose branch berth did not make.
func (w Workspace) UsersBranches() (rels []string) {
	for _, r := range w.Repos {
		if !r.NewBranch {
			rels = append(rels, r.Rel)
		}
	}
	return rels
}
