package guest

import (
	"debug/buildinfo"
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/guest/sandbox"
)

// A copy of the program is a guest when it has this file name and this first
// argument.
const (
	programName = sandbox.ContainerGuest
	serveArg    = "stdio"
)

const (
	loaderName = "loader"
	// self still names this program after an upgrade has replaced its file.
	self = "/proc/self/exe"
)

// Program is a guest that needs nothing from the image that it runs in.
type Program struct {
	// Files go side by side in [Dir], all of them executable.
	Files []File
}

// File is a part of a [Program].
type File struct {
	// Name is its file name in [Dir].
	Name string
	// Source is a path at which this process can open it.
	Source string
}

// Find returns the guest for Linux on an architecture, as Go names it.
//
// named, if not empty, is a static build of cmd/berth-guest, in whose path ARCH
// stands for the architecture. Otherwise the guest is the running program if
// that fits, or else the file berth-guest-linux-ARCH beside it.
func Find(arch, named string) (Program, error) {
	if named != "" {
		return fromFile(strings.ReplaceAll(named, "ARCH", arch), arch)
	}
	if runtime.GOOS == "linux" && runtime.GOARCH == arch {
		return running()
	}
	program, err := os.Executable()
	if err == nil {
		program, err = filepath.EvalSymlinks(program)
	}
	if err != nil {
		return Program{}, err
	}
	return fromFile(filepath.Join(filepath.Dir(program), "berth-guest-linux-"+arch), arch)
}

func fromFile(file, arch string) (Program, error) {
	if err := checkFile(file, arch); err != nil {
		return Program{}, fault.New(fault.SandboxUnavailable,
			"a linux/%s container needs a guest built for it, and %s %w", arch, file, err).
			WithHint("take berth-guest-linux-%s from this version's release archive, or build it in berth's source:\n"+
				"CGO_ENABLED=0 GOOS=linux GOARCH=%[1]s go build -o %s ./cmd/berth-guest", arch, file)
	}
	return Program{Files: []File{{programName, file}}}, nil
}

// checkFile's error completes a sentence about the file.
func checkFile(file, arch string) error {
	info, err := buildinfo.ReadFile(file)
	if errors.Is(err, fs.ErrNotExist) {
		return errors.New("does not exist")
	} else if err != nil {
		return fmt.Errorf("is not one: %w", err)
	}
	settings := map[string]string{}
	for _, s := range info.Settings {
		settings[s.Key] = s.Value
	}
	if built := settings["GOOS"] + "/" + settings["GOARCH"]; built != "linux/"+arch {
		return fmt.Errorf("is for %s", built)
	}
	own, _ := debug.ReadBuildInfo()
	if theirs, ours := version(info), version(own); theirs != "" && ours != "" && theirs != ours {
		return fmt.Errorf("is from berth %s, not %s", theirs, ours)
	}
	if loader, _, err := linkage(file); err != nil || loader != "" {
		return errors.Join(errors.New("is not statically linked"), err)
	}
	return nil
}

// version is that of berth in a program, which may only embed it. It is empty
// for a build from a working tree.
func version(info *debug.BuildInfo) string {
	if info == nil {
		return ""
	}
	for _, module := range append([]*debug.Module{&info.Main}, info.Deps...) {
		if module.Path == "github.com/berth/berth" && module.Version != "(devel)" && module.Replace == nil {
			return module.Version
		}
	}
	return ""
}

// running is this program. Where a C compiler is installed Go links against the
// C library, which an image may lack or have another of; then the host's loader
// and libraries go along.
func running() (Program, error) {
	p := Program{Files: []File{{programName, self}}}
	loader, _, err := linkage(self)
	if err != nil || loader == "" {
		return p, err
	}
	p.Files = append(p.Files, File{loaderName, loader})
	maps, err := os.ReadFile("/proc/self/maps")
	if err != nil {
		return Program{}, err
	}
	// The loader has already found the libraries, so look where it did.
	dirs := []string{filepath.Dir(loader)}
	for line := range strings.Lines(string(maps)) {
		if _, file, ok := strings.Cut(line, " /"); ok && strings.Contains(path.Base(file), ".so") {
			dirs = append(dirs, filepath.Dir("/"+file))
		}
	}
	for i := 0; i < len(p.Files); i++ {
		_, needed, err := linkage(p.Files[i].Source)
		if err != nil {
			return Program{}, err
		}
		for _, name := range needed {
			if slices.ContainsFunc(p.Files, func(f File) bool { return f.Name == name }) {
				continue
			}
			at := slices.IndexFunc(dirs, func(dir string) bool {
				_, err := os.Stat(filepath.Join(dir, name))
				return err == nil
			})
			if at < 0 {
				return Program{}, fault.New(fault.SandboxUnavailable,
					"this program cannot be copied into a container, because its library %s was not found", name).
					WithHint("build it with CGO_ENABLED=0")
			}
			p.Files = append(p.Files, File{name, filepath.Join(dirs[at], name)})
		}
	}
	return p, nil
}

// linkage returns a program's loader, which is empty if it is static, and the
// libraries that it names.
func linkage(file string) (loader string, libraries []string, err error) {
	program, err := elf.Open(file)
	if err != nil {
		return "", nil, err
	}
	defer program.Close()
	libraries, err = program.ImportedLibraries()
	for _, segment := range program.Progs {
		if segment.Type == elf.PT_INTERP && err == nil {
			name, err := io.ReadAll(segment.Open())
			return strings.TrimRight(string(name), "\x00"), libraries, err
		}
	}
	return "", libraries, err
}

// Argv is the command line that starts the guest, inside the sandbox.
func (p Program) Argv() []string {
	argv := []string{path.Join(Dir, programName), serveArg}
	if len(p.Files) == 1 {
		return argv
	}
	return append([]string{path.Join(Dir, loaderName), "--library-path", Dir}, argv...)
}
