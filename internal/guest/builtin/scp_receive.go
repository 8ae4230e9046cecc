package builtin

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

// entry is a file or a directory that the client announces.
type entry struct {
	path string
	mode fs.FileMode
	size int64
	// The times are zero unless they were sent.
	modified, accessed time.Time
}

func isDir(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

func (s *scp) receiveInto(target string) error {
	f, err := filesHere()
	if err != nil {
		return err
	}
	target = f.locate(target)
	if s.has('d') && !isDir(target) {
		s.complain(fmt.Errorf("%s is not a directory", target))
		return nil
	}
	s.answer(nil)
	err = s.receive(target)
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

// receive takes entries until the end of their directory.
func (s *scp) receive(target string) error {
	var next entry
	for {
		raw, err := s.in.ReadSlice('\n')
		if err != nil {
			return err
		}
		kind, line := raw[0], strings.TrimSuffix(string(raw[1:]), "\n")
		switch kind {
		case 1:
			s.failed = true
		case 'E':
			return nil
		case 'T':
			err = next.parseTimes(line)
			s.answer(err)
		case 'C', 'D':
			err = next.parse(line, target)
			switch {
			case err != nil:
				s.complain(err)
			case kind == 'C':
				err = s.receiveFile(next)
			default:
				err = s.receiveDir(next)
			}
			next = entry{}
		default:
			err = fmt.Errorf("%.80q is not a message of scp", raw)
		}
		if err != nil {
			return err
		}
	}
}

func (e *entry) parseTimes(line string) error {
	var modified, accessed, fraction int64
	_, err := fmt.Sscanf(line, "%d %d %d %d", &modified, &fraction, &accessed, &fraction)
	e.modified, e.accessed = time.Unix(modified, 0), time.Unix(accessed, 0)
	return err
}

func (e *entry) parse(line, target string) error {
	modeText, rest, _ := strings.Cut(line, " ")
	sizeText, name, _ := strings.Cut(rest, " ")
	mode, modeErr := strconv.ParseUint(modeText, 8, 32)
	size, sizeErr := strconv.ParseUint(sizeText, 10, 63)
	if modeErr != nil || sizeErr != nil || name == "" || name == ".." || strings.Contains(name, "/") {
		return fmt.Errorf("%.80q does not describe a file", line)
	}
	e.path, e.mode, e.size = target, fs.FileMode(mode).Perm(), int64(size)
	if isDir(target) {
		e.path = filepath.Join(target, name)
	}
	return nil
}

func (s *scp) receiveDir(e entry) (err error) {
	if !isDir(e.path) {
		err = os.Mkdir(e.path, e.mode|0o700)
	}
	s.answer(err)
	if err != nil {
		return nil
	}
	err = s.receive(e.path)
	if err == nil {
		s.answer(s.preserve(e))
	}
	return err
}

func (s *scp) receiveFile(e entry) error {
	file, err := os.OpenFile(e.path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, e.mode)
	s.answer(err)
	if err != nil {
		return nil
	}
	content := &io.LimitedReader{R: s.in, N: e.size}
	_, failure := io.Copy(file, content)
	failure = errors.Join(failure, file.Close())
	_, _ = io.Copy(io.Discard, content) // what a full disk did not take; a failure shows below
	err = s.awaitAnswer()
	if errors.Is(err, io.EOF) {
		return fmt.Errorf("the copy of %s broke off", e.path)
	}
	if err != nil && !errors.Is(err, errRefused) {
		return err
	}
	s.answer(errors.Join(failure, s.preserve(e)))
	return nil
}

func (s *scp) preserve(e entry) error {
	if !s.has('p') {
		return nil
	}
	return errors.Join(os.Chmod(e.path, e.mode), os.Chtimes(e.path, e.accessed, e.modified))
}
