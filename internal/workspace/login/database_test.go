package login

import (
	"archive/tar"
	"bytes"
	"database/sql"
	"errors"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/berth/berth/internal/config/profile"
)

var talks = profile.Database{Path: "data/talks.db", Logins: []string{"account", "absent"}}

func succeed(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// killedAgentsHome has a login in the database, a former one in its free space, and a later
// one and the last message only in its log.
func killedAgentsHome(t *testing.T) string {
	running, home := t.TempDir(), t.TempDir()
	succeed(t, os.Mkdir(filepath.Join(running, "data"), 0o700))
	db, err := sql.Open("sqlite", filepath.Join(running, talks.Path))
	succeed(t, err)
	defer db.Close()
	_, err = db.ExecContext(t.Context(), `PRAGMA journal_mode = WAL;
		CREATE TABLE account (token TEXT PRIMARY KEY); CREATE TABLE message (text TEXT);
		INSERT INTO account VALUES ('token-former'), ('token-first'); INSERT INTO message VALUES ('one');
		DELETE FROM account WHERE token = 'token-former'; PRAGMA wal_checkpoint(TRUNCATE);
		INSERT INTO account VALUES ('token-later'); INSERT INTO message VALUES ('two')`)
	succeed(t, err)
	succeed(t, os.CopyFS(home, os.DirFS(running)))
	succeed(t, os.Remove(filepath.Join(home, talks.Path+"-shm")))
	return home
}

func archiveOf(t *testing.T, home string) *bytes.Buffer {
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	succeed(t, errors.Join(w.AddFS(os.DirFS(home)), w.Close()))
	return &archive
}

func expectOnlyMessages(t *testing.T, home string) {
	t.Helper()
	if bytes.Contains(archiveOf(t, home).Bytes(), []byte("token-")) {
		t.Error("a login is left")
	}
	db, err := sql.Open("sqlite", filepath.Join(home, talks.Path))
	succeed(t, err)
	defer db.Close()
	var messages string
	succeed(t, db.QueryRowContext(t.Context(), "SELECT group_concat(text) FROM message").Scan(&messages))
	if messages != "one,two" {
		t.Errorf("the messages are %q", messages)
	}
}

func TestAHomesDatabaseKeepsItsConversationsAndNoLogin(t *testing.T) {
	home := killedAgentsHome(t)
	succeed(t, ScrubHome(t.Context(), home, talks))
	expectOnlyMessages(t, home)
}

func TestAnArchivedDatabaseKeepsItsConversationsAndNoLogin(t *testing.T) {
	home := killedAgentsHome(t)
	var scrubbed bytes.Buffer
	succeed(t, ScrubArchive(t.Context(), &scrubbed, archiveOf(t, home), talks, filepath.Join(t.TempDir(), "scratch")))
	for r := tar.NewReader(&scrubbed); ; { // over the old files, as in a home that was saved earlier
		header, err := r.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		succeed(t, err)
		if header.Typeflag == tar.TypeReg {
			succeed(t, setAside(filepath.Join(home, header.Name), r))
		}
	}
	expectOnlyMessages(t, home)
}

func TestScrubbingFollowsNoLinkAndKeepsWhatIsDamaged(t *testing.T) {
	elsewhere, linked, damaged := killedAgentsHome(t), t.TempDir(), t.TempDir()
	succeed(t, os.Symlink(filepath.Join(elsewhere, "data"), filepath.Join(linked, "data")))
	succeed(t, os.Mkdir(filepath.Join(damaged, "data"), 0o700))
	succeed(t, os.WriteFile(filepath.Join(damaged, talks.Path), bytes.Repeat([]byte("no database"), 500), 0o600))
	for home, files := range map[string]string{linked: elsewhere, damaged: damaged} {
		before := archiveOf(t, files).Bytes()
		succeed(t, ScrubHome(t.Context(), home, talks))
		if !bytes.Equal(before, archiveOf(t, files).Bytes()) {
			t.Errorf("%s was changed", files)
		}
	}
}
