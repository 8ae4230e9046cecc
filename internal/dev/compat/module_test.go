package compat

import (
	"bytes"
	"encoding/json"
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
	"testing"

	"github.com/berth/berth/internal/dev/berthtest"
)

const modulePath = "github.com/berth/berth"

// module reads the types of this module's packages from the compiler's output.
type module struct {
	types.Importer
	packages map[string]listed
}

type listed struct {
	ImportPath, Name, Dir, Export string
	GoFiles                       []string
}

func loadModule(t *testing.T) module {
	list := exec.CommandContext(t.Context(), "go", "list",
		"-export", "-deps", "-json=ImportPath,Name,Dir,Export,GoFiles", "./...")
	list.Dir, list.Stderr = "../../..", t.Output()
	out, err := list.Output()
	berthtest.Must(t, err)
	m := module{packages: map[string]listed{}}
	for decoder := json.NewDecoder(bytes.NewReader(out)); decoder.More(); {
		var p listed
		berthtest.Must(t, decoder.Decode(&p))
		m.packages[p.ImportPath] = p
	}
	m.Importer = importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) {
		return os.Open(m.packages[path].Export)
	})
	return m
}

func (m module) load(t *testing.T, importPath string) *types.Package {
	_, err := os.ReadDir(m.packages[importPath].Dir) // so that go test's cache depends on its files
	berthtest.Must(t, err)
	pkg, err := m.Import(importPath)
	berthtest.Must(t, err)
	return pkg
}

func (m module) public(t *testing.T) (public []*types.Package) {
	for path, p := range m.packages {
		if strings.HasPrefix(path+"/", modulePath+"/") && !strings.Contains(path+"/", "/internal/") &&
			p.Name != "main" && len(p.GoFiles) > 0 {
			public = append(public, m.load(t, path))
		}
	}
	return public
}

// source is a package with its syntax.
type source struct {
	pkg   *types.Package
	files []*ast.File
	info  *types.Info
}

func (m module) source(t *testing.T, dir string) source {
	p := m.packages[path.Join(modulePath, dir)]
	var texts []string
	for _, name := range p.GoFiles {
		text, err := os.ReadFile(filepath.Join(p.Dir, name))
		berthtest.Must(t, err)
		texts = append(texts, string(text))
	}
	return check(t, m, texts...)
}

func check(t *testing.T, imports types.Importer, texts ...string) source {
	t.Helper()
	positions := token.NewFileSet()
	s := source{
		info: &types.Info{
			Types: map[ast.Expr]types.TypeAndValue{}, Defs: map[*ast.Ident]types.Object{},
			Uses: map[*ast.Ident]types.Object{},
		},
	}
	for _, text := range texts {
		file, err := parser.ParseFile(positions, "", text, parser.SkipObjectResolution)
		berthtest.Must(t, err)
		s.files = append(s.files, file)
	}
	var err error
	s.pkg, err = (&types.Config{Importer: imports}).Check(s.files[0].Name.Name, positions, s.files, s.info)
	berthtest.Must(t, err)
	return s
}
