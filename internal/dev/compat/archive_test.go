package compat

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/berth/berth/internal/dev/berthtest"
)

// A state names its own location in its database and in git's files. In an
// archive this word stands there instead.
const nowhere = "/stored-state"

const database = "state/berth.db"

// pack archives a directory, whose database it leaves unusable.
func pack(t *testing.T, root, file string) {
	relocateDatabase(t, filepath.Join(root, database), root, nowhere)
	var packed bytes.Buffer
	zip, err := gzip.NewWriterLevel(&packed, gzip.BestCompression)
	berthtest.Must(t, err)
	archive := tar.NewWriter(zip)
	berthtest.Must(t, fs.WalkDir(os.DirFS(root), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || name == "." {
			return err
		}
		info, err := entry.Info()
		berthtest.Must(t, err)
		header := &tar.Header{Name: name, Mode: int64(info.Mode().Perm()), Typeflag: tar.TypeDir}
		var content []byte
		if entry.Type() == fs.ModeSymlink {
			header.Linkname, err = os.Readlink(filepath.Join(root, name))
			header.Typeflag, header.Linkname = tar.TypeSymlink, strings.ReplaceAll(header.Linkname, root, nowhere)
		} else if !entry.IsDir() {
			content, err = os.ReadFile(filepath.Join(root, name))
			if name == database && bytes.Contains(content, []byte(root)) {
				t.Errorf("the database still names %s", root)
			}
			content = bytes.ReplaceAll(content, []byte(root), []byte(nowhere))
			header.Typeflag, header.Size = tar.TypeReg, int64(len(content))
		}
		berthtest.Must(t, errors.Join(err, archive.WriteHeader(header)))
		_, err = archive.Write(content)
		return err
	}))
	berthtest.Must(t, errors.Join(archive.Close(), zip.Close(), os.WriteFile(file, packed.Bytes(), 0o644)))
}

func unpack(t *testing.T, file, root string) {
	packed, err := os.ReadFile(file)
	berthtest.Must(t, err)
	zip, err := gzip.NewReader(bytes.NewReader(packed))
	berthtest.Must(t, err)
	for archive := tar.NewReader(zip); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		berthtest.Must(t, err)
		content, err := io.ReadAll(archive)
		berthtest.Must(t, err)
		if header.Name != database {
			content = bytes.ReplaceAll(content, []byte(nowhere), []byte(root))
		}
		switch path, mode := filepath.Join(root, header.Name), fs.FileMode(header.Mode); header.Typeflag {
		case tar.TypeSymlink:
			err = os.Symlink(strings.ReplaceAll(header.Linkname, nowhere, root), path)
		case tar.TypeDir:
			err = errors.Join(os.Mkdir(path, mode), os.Chmod(path, mode))
		default:
			err = errors.Join(os.WriteFile(path, content, mode), os.Chmod(path, mode))
		}
		berthtest.Must(t, err)
	}
	relocateDatabase(t, filepath.Join(root, database), nowhere, root)
}

// relocateDatabase knows no schema, and so migrates nothing.
func relocateDatabase(t *testing.T, file, from, to string) {
	db, err := sql.Open("sqlite", file)
	berthtest.Must(t, err)
	defer db.Close()
	rows, err := db.QueryContext(t.Context(),
		`SELECT t.name, c.name, c.type FROM sqlite_schema t, pragma_table_info(t.name) c
		WHERE t.type = 'table' AND c.type IN ('TEXT', 'BLOB')`)
	berthtest.Must(t, err)
	var updates []string
	for rows.Next() {
		var table, column, kind string
		berthtest.Must(t, rows.Scan(&table, &column, &kind))
		updates = append(updates,
			fmt.Sprintf(`UPDATE %q SET %q = CAST(replace(%[2]q, ?1, ?2) AS %s) WHERE instr(%[2]q, ?1)`,
				table, column, kind))
	}
	berthtest.Must(t, rows.Err())
	for _, statement := range updates {
		_, err := db.ExecContext(t.Context(), statement, from, to)
		berthtest.Must(t, err)
	}
	_, err = db.ExecContext(t.Context(), "VACUUM") // or free pages keep the old text
	berthtest.Must(t, err)
}
