package sandbox

import "path/filepath"

// HomeEnv returns the variables that give commands a home and a temporary
// directory, with path as the start of their PATH.
func HomeEnv(path, home, temp string) []string {
	// Where pip, go and cargo install programs.
	for _, dir := range []string{".local/bin", "go/bin", ".cargo/bin"} {
		path += ":" + filepath.Join(home, dir)
	}
	return []string{"PATH=" + path, "HOME=" + home, "TMPDIR=" + temp, "TMPPREFIX=" + filepath.Join(temp, "zsh")}
}
