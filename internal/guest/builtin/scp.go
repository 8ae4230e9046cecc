package builtin

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// scp is the far end of scp's original protocol. Each message is a line, which the other
// side answers with a zero byte, or with 1 and a line that says what went wrong.
type scp struct {
	in  *bufio.Reader
	out io.Writer
	// options are the letters that were given: t or f, and any of d, p and r.
	options string
	failed  bool
}

// errRefused means that the other side does not want one file, and has told its user.
var errRefused = errors.New("refused")

func serveSCP(args []string, stream io.ReadWriteCloser) (err error) {
	s := &scp{in: bufio.NewReaderSize(stream, 32<<10), out: stream}
	for len(args) > 0 && strings.HasPrefix(args[0], "-") {
		option := args[0]
		args = args[1:]
		if option == "--" {
			break
		}
		s.options += option[1:]
	}
	switch {
	case s.has('t') && len(args) == 1:
		err = s.receiveInto(args[0])
	case s.has('t'):
		s.complain(errors.New("the target must be one path; quote its spaces"))
	case s.has('f'):
		err = s.sendAll(args)
	default:
		err = errors.New("this scp only answers another one, with -t or -f")
	}
	if err == nil && s.failed {
		return errors.New("scp did not copy every file")
	}
	return err
}

func (s *scp) has(option rune) bool { return strings.ContainsRune(s.options, option) }

// answer says how the last message went. A broken stream shows at the next read.
func (s *scp) answer(failure error) {
	if failure != nil {
		s.complain(failure)
		return
	}
	_, _ = s.out.Write([]byte{0})
}

func (s *scp) complain(failure error) {
	s.failed = true
	fmt.Fprintf(s.out, "\x01scp: %s\n", strings.ReplaceAll(failure.Error(), "\n", " "))
}

func (s *scp) awaitAnswer() error {
	code, err := s.in.ReadByte()
	if err != nil || code == 0 {
		return err
	}
	line, err := s.in.ReadSlice('\n')
	if err != nil || code != 1 {
		return fmt.Errorf("the client gave up: %s", line)
	}
	s.failed = true
	return errRefused
}

func (s *scp) say(format string, args ...any) error {
	fmt.Fprintf(s.out, format+"\n", args...)
	return s.awaitAnswer()
}

func (s *scp) sendAll(paths []string) error {
	err := s.awaitAnswer()
	if err != nil {
		return err
	}
	return s.sendEach(paths)
}

func (s *scp) sendEach(paths []string) error {
	for _, path := range paths {
		err := s.send(path)
		if err != nil && !errors.Is(err, errRefused) {
			return err
		}
	}
	return nil
}

func (s *scp) send(path string) error {
	file, info, err := s.open(path)
	if err != nil {
		s.complain(err)
		return nil
	}
	defer file.Close()
	if s.has('p') {
		err = s.say("T%d 0 %[1]d 0", max(info.ModTime().Unix(), 0))
		if err != nil {
			return err
		}
	}
	if info.IsDir() {
		return s.sendDir(file, info)
	}
	err = s.say("C%04o %d %s", info.Mode().Perm(), info.Size(), info.Name())
	if err != nil {
		return err
	}
	// The promised size has to be sent, even if the file turns out to be shorter.
	sent, failure := io.CopyN(s.out, file, info.Size())
	_, err = io.CopyN(s.out, zeros{}, info.Size()-sent)
	if err != nil {
		return err
	}
	if failure != nil {
		failure = fmt.Errorf("%s could not be read to its end: %w", path, failure)
	}
	s.answer(failure)
	return s.awaitAnswer()
}

type zeros struct{}

func (zeros) Read(p []byte) (int, error) {
	clear(p)
	return len(p), nil
}

func (s *scp) open(path string) (*os.File, fs.FileInfo, error) {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return nil, nil, err
	case strings.Contains(info.Name(), "\n"):
		return nil, nil, fmt.Errorf("%q has a line break in its name; copy it without -O", path)
	case info.IsDir() && !s.has('r'):
		return nil, nil, fmt.Errorf("%s is a directory; add -r", path)
	case !info.IsDir() && !info.Mode().IsRegular():
		return nil, nil, fmt.Errorf("%s is not a regular file", path)
	}
	file, err := os.Open(path)
	return file, info, err
}

func (s *scp) sendDir(dir *os.File, info fs.FileInfo) error {
	names, err := dir.Readdirnames(0)
	if err != nil {
		s.complain(err)
		return nil
	}
	err = s.say("D%04o 0 %s", info.Mode().Perm(), info.Name())
	if err != nil {
		return err
	}
	for i, name := range names {
		names[i] = filepath.Join(dir.Name(), name)
	}
	err = s.sendEach(names)
	if err != nil {
		return err
	}
	return s.say("E")
}
