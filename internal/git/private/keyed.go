package private

import (
	"bufio"
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/base/shellword"
	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/protocol/bridge"
	"github.com/berth/berth/internal/protocol/wire"
	"github.com/berth/berth/internal/tree/gitdir"
)

// The key of git-crypt opens every version of every secret, future ones included, so
// it never enters a sandbox. Git inside hands each file to the host instead, which
// runs the user's filter on it. The filter is required: if that fails, so does git.

const (
	filterProgram = gitdir.Scratch + "/" + bridge.Program
	// filterAddress is a file because a command line would show the token to other users.
	filterAddress = gitdir.Scratch + "/filters"
	// maxFiltered is the largest file that the host converts.
	maxFiltered = 256 << 20
)

// keyedFilter has the commands of the user's configuration.
type keyedFilter struct {
	Clean  string `json:"clean"`
	Smudge string `json:"smudge"`
}

func keyedFilters(config git.Config) map[string]keyedFilter {
	filters := map[string]keyedFilter{}
	for key, value := range config {
		section, filter, name := git.SplitKey(key)
		if section == "filter" && name == "clean" && git.IsCryptFilter(filter) && value != "" {
			filters[filter] = keyedFilter{Clean: value, Smudge: config["filter."+filter+".smudge"]}
		}
	}
	return filters
}

// filterServer converts files for git inside, until the guest ends.
type filterServer struct {
	repo   git.Repo
	bridge *bridge.Bridge
	// names are the filters that it has a verb for, by their place here.
	names     []string
	announced bool
	// now is as of the last sync, which comes right before each command.
	now atomic.Pointer[filterState]
	// busy keeps one file in memory at a time.
	busy sync.Mutex
}

type filterState struct {
	env     caller.Environ
	filters map[string]keyedFilter
}

// serveFilters starts the worktree's filter server if it needs one.
func (s *sandboxSide) serveFilters(ctx context.Context) error {
	state := &filterState{env: caller.Env(ctx), filters: s.Sources.Keyed}
	if s.filters == nil {
		if len(state.filters) == 0 {
			return nil
		}
		listener, err := s.config.Guest.Listen(ctx, "tcp", "127.0.0.1:0")
		if err != nil {
			return err
		}
		f := &filterServer{repo: s.Repo.Plain(), names: slices.Sorted(maps.Keys(state.filters))}
		f.now.Store(state)
		handlers := map[bridge.Verb]bridge.Handler{}
		for i, name := range f.names {
			handlers[bridge.Verb(strconv.Itoa(i))] = func(ctx context.Context, in io.Reader, out io.Writer) {
				_ = f.serve(ctx, name, bufio.NewReader(in), out) // git takes the hanging up for a failure
			}
		}
		f.bridge, s.filters = bridge.Open(ctx, listener, filterProgram, rand.Text(), handlers, func() {}), f
		go func() {
			<-s.config.Guest.Done()
			f.bridge.Close()
		}()
	}
	s.filters.now.Store(state)
	if s.filters.announced {
		return nil
	}
	_, err := wire.CopyProgram.Call(ctx, s.config.Guest, wire.Location{Root: s.Private, Path: filterProgram})
	if err != nil {
		return err
	}
	address := strings.NewReader("export " + s.filters.bridge.Env()[0] + "\n")
	_, err = s.config.Guest.Files(s.Private).Write(ctx, filterAddress, 0o600, address)
	s.filters.announced = err == nil
	return err
}

// filterSettings lead git inside to the filter server.
func (s *sandboxSide) filterSettings() (settings []setting) {
	if s.filters == nil {
		return nil
	}
	for i, name := range s.filters.names {
		command := fmt.Sprintf(". %s && exec %s %d", shellword.Quote(path.Join(s.Private, filterAddress)),
			shellword.Quote(path.Join(s.Private, filterProgram)), i)
		settings = append(settings,
			setting{"filter." + name + ".process", command}, setting{"filter." + name + ".required", "true"},
			// Git has smudged what it hands to textconv.
			setting{"diff." + name + ".textconv", "cat"})
	}
	return settings
}

// serve speaks the long-running filter protocol of gitattributes(5).
func (f *filterServer) serve(ctx context.Context, name string, in io.Reader, out io.Writer) error {
	greetings := [][]string{{"git-filter-server\n", "version=2\n"}, {"capability=clean\n", "capability=smudge\n"}}
	for _, answer := range greetings {
		if _, err := readPackets(in, 1<<10); err != nil {
			return err
		}
		if err := packets(out, append(answer, "")...); err != nil {
			return err
		}
	}
	for {
		header, err := readPackets(in, 1<<16)
		if err != nil {
			return err
		}
		if err := f.convert(ctx, name, bytes.HasPrefix(header, []byte("command=smudge\n")), in, out); err != nil {
			return err
		}
	}
}

// convert answers one request. Nothing of it but the content reaches the command.
func (f *filterServer) convert(ctx context.Context, name string, smudge bool, in io.Reader, out io.Writer) error {
	f.busy.Lock()
	defer f.busy.Unlock()
	content, err := readPackets(in, maxFiltered)
	if err != nil {
		return err
	}
	now := f.now.Load()
	command := now.filters[name].Clean
	if smudge {
		command = now.filters[name].Smudge
	}
	if command == "" { // the user has locked the repository
		return packets(out, "status=error\n", "")
	}
	converted, err := f.repo.Git().WithStdin(bytes.NewReader(content)).
		Output(caller.With(ctx, caller.Caller{Env: now.env}), "-c", "alias.berth-filter=!"+command, "berth-filter")
	if err != nil {
		return packets(out, "status=error\n", "")
	}
	answer := []string{"status=success\n", ""}
	for piece := range slices.Chunk(converted, 65516) {
		answer = append(answer, string(piece))
	}
	return packets(out, append(answer, "", "")...)
}

func packets(w io.Writer, list ...string) error {
	buffered := bufio.NewWriter(w)
	for _, data := range list {
		_ = packet(buffered, data) // Flush reports it
	}
	return buffered.Flush()
}

// readPackets joins the pkt-lines up to the next flush.
func readPackets(r io.Reader, limit int) ([]byte, error) {
	var data bytes.Buffer
	for {
		var head [4]byte
		if _, err := io.ReadFull(r, head[:]); err != nil {
			return nil, err
		}
		size, err := strconv.ParseUint(string(head[:]), 16, 16)
		switch {
		case err != nil, size > 0 && size < 4:
			return nil, errBadAnswer
		case size == 0:
			return data.Bytes(), nil
		case data.Len()+int(size)-4 > limit:
			return nil, errors.New("the request is too large")
		}
		if _, err := io.CopyN(&data, r, int64(size)-4); err != nil {
			return nil, err
		}
	}
}
