package container

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/atomicfile"
)

// Engines is a directory with the address of each engine or cluster that has
// been used, so that a later process can look for orphans there.
type Engines[Address any] string

// Add records an address, in place of an earlier one with the same key.
func (dir Engines[Address]) Add(key string, address Address) error {
	return WriteJSON(filepath.Join(string(dir), Hash(key)+".json"), address)
}

// List returns the addresses that can be read, and an error if another cannot.
func (dir Engines[Address]) List() (addresses []Address, _ error) {
	entries, err := os.ReadDir(string(dir))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	errs := []error{err}
	for _, entry := range entries {
		if filepath.Ext(entry.Name()) != ".json" {
			continue
		}
		file := filepath.Join(string(dir), entry.Name())
		text, err := os.ReadFile(file)
		if err == nil && len(text) == 0 { // what a power cut leaves
			continue
		}
		var address Address
		if err == nil {
			err = json.Unmarshal(text, &address)
		}
		if err != nil {
			errs = append(errs, fault.New(fault.Invalid, "%s cannot be read: %w", file, err).
				WithHint("repair or delete it"))
			continue
		}
		addresses = append(addresses, address)
	}
	return addresses, errors.Join(errs...)
}

// WriteJSON replaces a private file, and makes its directory if that is missing.
func WriteJSON[T any](file string, value T) error {
	text, err := json.Marshal(value)
	if err == nil {
		err = os.MkdirAll(filepath.Dir(file), 0o700)
	}
	if err != nil {
		return err
	}
	return atomicfile.Write(file, text, atomicfile.Options{Perm: 0o600})
}

// Hash turns any text into 16 characters that can be part of a name or a label.
func Hash(text string) string { return fmt.Sprintf("%.8x", sha256.Sum256([]byte(text))) }
