//go:build !linux

package scan

// watcher exists only on Linux. Elsewhere every scan walks the whole tree.
type watcher struct{}

func newWatcher(string, int) *watcher { return nil }

func (*watcher) close() {}

func (*watcher) add(string, string, int) int { return 0 }

func (*watcher) remove(int, string) {}

func (*watcher) drain(*hint) {}

func mappedFiles(string) []string { return nil }

// KeepsTimes is false, since that has been established only for Linux.
func KeepsTimes(string) bool { return false }
