package tools

// Told keeps [Kit.News] from naming a process whose end the session has had a notice of.
func (k *Kit) Told(handle string) {
	k.shell.mu.Lock()
	defer k.shell.mu.Unlock()
	if j := k.shell.jobs[handle]; j != nil {
		j.reported = true
	}
}
