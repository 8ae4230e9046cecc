package spare_test

import "io/fs"

func flagsOf(string, fs.FileInfo) string { return "" }
