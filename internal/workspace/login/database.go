package login

import (
	"archive/tar"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"time"

	"modernc.org/sqlite"
	codes "modernc.org/sqlite/lib"

	"github.com/berth/berth/internal/config/profile"
)

const (
	// logSuffix ends the name of a database's write-ahead log.
	logSuffix = "-wal"
	// scrubTimeout bounds the work that a database from a sandbox can ask for.
	scrubTimeout = 2 * time.Minute
)

// ScrubHome takes the logins out of a database in a home that no sandbox has any more.
func ScrubHome(ctx context.Context, home string, d profile.Database) error {
	home, err := filepath.EvalSymlinks(home)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	file := filepath.Join(home, d.Path)
	target, _ := filepath.EvalSymlinks(file) // one that has none is not there
	if target != file || !isRegular(file) {
		return nil
	}
	// SQLite would act on these, and a journal can name any file.
	stale := []string{file + "-journal", file + "-shm"}
	if !isRegular(file + logSuffix) {
		stale = append(stale, file+logSuffix)
	}
	for _, name := range stale {
		if err := os.RemoveAll(name); err != nil {
			return err
		}
	}
	return scrub(ctx, file, d.Logins)
}

func isRegular(file string) bool {
	info, err := os.Lstat(file)
	return err == nil && info.Mode().IsRegular()
}

// ScrubArchive copies a tar archive of a home, with the logins taken out of a database in
// it. It makes the folder scratch for that, and removes it.
func ScrubArchive(ctx context.Context, out io.Writer, in io.Reader, d profile.Database, scratch string) error {
	if err := errors.Join(os.RemoveAll(scratch), os.MkdirAll(scratch, 0o700)); err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	from, to := tar.NewReader(in), tar.NewWriter(out)
	for {
		header, err := from.Next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return err
		}
		name := path.Clean(header.Name)
		if header.Typeflag == tar.TypeReg && (name == d.Path || name == d.Path+logSuffix) {
			err = setAside(filepath.Join(scratch, path.Base(name)), from)
		} else {
			err = addEntry(to, header, from)
		}
		if err != nil {
			return err
		}
	}
	if file := filepath.Join(scratch, path.Base(d.Path)); isRegular(file) {
		if err := scrub(ctx, file, d.Logins); err != nil {
			return err
		}
		// An empty log replaces an older one where this is unpacked, which would damage the database.
		if err := errors.Join(addFile(to, d.Path, file), addFile(to, d.Path+logSuffix, file+logSuffix)); err != nil {
			return err
		}
	}
	return to.Close()
}

func setAside(file string, content io.Reader) error {
	f, err := os.OpenFile(file, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(f, content)
	return errors.Join(err, f.Close())
}

func addEntry(to *tar.Writer, header *tar.Header, content io.Reader) error {
	if err := to.WriteHeader(header); err != nil {
		return err
	}
	_, err := io.Copy(to, content)
	return err
}

// addFile takes a file that does not exist for an empty one.
func addFile(to *tar.Writer, name, file string) error {
	f, err := os.OpenFile(file, os.O_RDONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return err
	}
	return addEntry(to, &tar.Header{Name: name, Mode: 0o600, Size: info.Size(), ModTime: info.ModTime()}, f)
}

// scrub empties some tables, and leaves nothing of their rows in the file or its log. A
// database that is damaged stays as it is, since its conversations may yet be recovered.
func scrub(ctx context.Context, file string, tables []string) error {
	ctx, cancel := context.WithTimeout(ctx, scrubTimeout)
	defer cancel()
	options := url.Values{"mode": {"rw"}, "_pragma": {"trusted_schema(0)", "cell_size_check(1)", "mmap_size(0)"}}
	db, err := sql.Open("sqlite", (&url.URL{Scheme: "file", Path: file, RawQuery: options.Encode()}).String())
	if err != nil {
		return err
	}
	db.SetMaxOpenConns(1)
	err = errors.Join(empty(ctx, db, tables), db.Close())
	const primary = 0xff // the rest of a result code only refines it
	failure, ok := errors.AsType[*sqlite.Error](err)
	if err == nil || ok && (failure.Code()&primary == codes.SQLITE_CORRUPT || failure.Code() == codes.SQLITE_NOTADB) {
		return nil
	}
	return fmt.Errorf("the logins could not be taken out of %s: %w", filepath.Base(file), err)
}

func empty(ctx context.Context, db *sql.DB, tables []string) error {
	for _, table := range tables {
		// Emptying one that has a trigger would run what the sandbox wrote. The agents make none.
		const plain = `SELECT coalesce(min(type = 'index' OR type = 'table' AND rootpage > 0), 0)
			FROM sqlite_schema WHERE tbl_name = ? COLLATE NOCASE`
		var found bool
		err := db.QueryRowContext(ctx, plain, table).Scan(&found)
		if err == nil && found {
			_, err = db.ExecContext(ctx, `DELETE FROM "`+table+`"`)
		}
		if err != nil {
			return err
		}
	}
	_, err := db.ExecContext(ctx, "VACUUM; PRAGMA wal_checkpoint(TRUNCATE)")
	return err
}
