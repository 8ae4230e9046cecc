package search

import (
	"bytes"
	"context"
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/berth/berth/internal/base/clip"
	"github.com/berth/berth/internal/guest/workfile"
	"github.com/berth/berth/internal/protocol/wire"
)

const (
	// MaxPage bounds the bytes of one page of results.
	MaxPage = 30_000
	window  = 400
)

// Pager fills a page.
type Pager struct {
	wire.Page
	skip, limit, bytes int
}

// NewPager collects up to limit lines, after the first offset.
func NewPager(offset, limit int) *Pager { return &Pager{skip: offset, limit: limit} }

// Add reports whether there was room for the line.
func (p *Pager) Add(line string) bool {
	switch {
	case p.skip > 0:
		p.skip--
	case len(p.Lines) == p.limit || p.bytes >= MaxPage:
		p.More = true
	default:
		p.Lines, p.bytes = append(p.Lines, line), p.bytes+len(line)+1
	}
	return !p.More
}

// Name makes a file name safe to show as one line of a list.
func Name(name string) string {
	if !utf8.ValidString(name) || strings.ContainsFunc(name, unicode.IsControl) {
		return strconv.Quote(name)
	}
	return name
}

// Lines reads files until a page is full.
func Lines(ctx context.Context, tree workfile.Tree, r wire.LinesRequest) (wire.Page, error) {
	m, err := compile(r.Pattern)
	if err != nil {
		return wire.Page{}, err
	}
	p := &printer{scanner: scanner{matcher: m}, request: r, page: NewPager(r.Offset, r.Limit)}
	for _, name := range r.Files {
		file, _, err := tree.Open(name)
		if err != nil {
			continue // it has gone since it was listed
		}
		err = p.file(ctx, int(file.Fd()), Name(name))
		_ = file.Close()
		if err != nil || p.page.More {
			return p.page.Page, err
		}
	}
	return p.page.Page, nil
}

type printer struct {
	scanner
	request wire.LinesRequest
	page    *Pager
	started bool

	name string
	// number counts the lines read, and printed is the last that was shown.
	number, printed int
	// before holds the latest lines that were not shown, and owed counts those
	// that still have to be.
	before []string
	owed   int
}

func (p *printer) file(ctx context.Context, fd int, name string) error {
	p.name, p.number, p.printed, p.before, p.owed = name, 0, -1, nil, 0
	count := 0
	err := p.chunks(ctx, fd, func(chunk []byte) bool {
		from := 0
		p.matches(chunk, func(start, column int) bool {
			count++
			if p.request.Count {
				return true
			}
			p.pass(chunk[from:start])
			var line []byte
			line, from = lineAt(chunk, start)
			for i, text := range p.before {
				p.print(p.number-len(p.before)+i+1, "-", text)
			}
			p.number, p.before, p.owed = p.number+1, nil, p.request.After
			p.print(p.number, ":", excerpt(line, column))
			return !p.page.More
		})
		if !p.request.Count {
			p.pass(chunk[min(from, len(chunk)):])
		}
		return !p.page.More
	})
	if p.request.Count && count > 0 {
		p.page.Add(fmt.Sprintf("%s:%d", name, count))
	}
	return err
}

// pass goes over lines that do not match.
func (p *printer) pass(text []byte) {
	for ; p.owed > 0 && len(text) > 0; p.owed-- {
		line, next := lineAt(text, 0)
		p.number, text = p.number+1, text[min(next, len(text)):]
		p.print(p.number, "-", excerpt(line, 0))
	}
	p.number += bytes.Count(text, []byte("\n"))
	start := len(text)
	for i := 0; i < p.request.Before && start > 0; i++ {
		start = bytes.LastIndexByte(text[:start-1], '\n') + 1
	}
	for start < len(text) {
		var line []byte
		line, start = lineAt(text, start)
		p.before = append(p.before, excerpt(line, 0))
	}
	p.before = p.before[max(len(p.before)-p.request.Before, 0):]
}

func (p *printer) print(number int, mark, text string) {
	if p.started && number != p.printed+1 && p.request.Before+p.request.After > 0 {
		p.page.Add("--")
	}
	p.started, p.printed = true, number
	if p.request.Numbers {
		mark += strconv.Itoa(number) + mark
	}
	p.page.Add(p.name + mark + text)
}

// excerpt shows a long line as a window around a column.
func excerpt(line []byte, column int) string {
	if len(line) <= window {
		return string(line)
	}
	from := max(0, min(column-window/4, len(line)-window))
	rest := clip.Tail(line, len(line)-from)
	from = len(line) - len(rest)
	shown := clip.Head(rest, window)
	return fmt.Sprintf("[bytes %d-%d of %d] %s", from+1, from+len(shown), len(line), shown)
}
