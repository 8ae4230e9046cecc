package scan

import (
	"errors"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// mappedFiles lists the files beneath root that this process's descendants have
// mapped shared and writable. Writes to them raise no event, and only the first
// to each page moves the file's times.
func mappedFiles(root string) []string {
	var info unix.Siginfo
	if errors.Is(unix.Waitid(unix.P_ALL, 0, &info, unix.WEXITED|unix.WNOHANG|unix.WNOWAIT, nil), unix.ECHILD) {
		return nil
	}
	var files []string
	// A process that ends meanwhile has unmapped its files, so errors are moot.
	for queue := children("self"); len(queue) > 0; queue = queue[1:] {
		queue = append(queue, children(queue[0])...)
		maps, _ := os.ReadFile("/proc/" + queue[0] + "/maps")
		for line := range strings.Lines(string(maps)) {
			_, line, _ = strings.Cut(line, " ")
			if len(line) < 4 || line[1] != 'w' || line[3] != 's' {
				continue
			}
			if _, path, inside := strings.Cut(line, " "+root+"/"); inside {
				files = append(files, strings.ReplaceAll(strings.TrimSuffix(path, "\n"), `\012`, "\n"))
			}
		}
	}
	return files
}

func children(pid string) []string {
	var pids []string
	threads, _ := os.ReadDir("/proc/" + pid + "/task")
	for _, thread := range threads {
		list, _ := os.ReadFile("/proc/" + pid + "/task/" + thread.Name() + "/children")
		pids = append(pids, strings.Fields(string(list))...)
	}
	return pids
}
