package e2b

import (
	"cmp"
	"compress/gzip"
	"context"
	"io"
	"mime"
	"net/http"
	"path"
	"strings"

	"github.com/berth/berth/fault"
)

// download never lets a browser show the file: it is a sandbox's, and this is the API's origin.
func download(ctx context.Context, c *call) error {
	at := c.box.locate(c.r.URL.Query().Get("path"))
	files, err := c.box.filesFor(ctx, at)
	if err != nil {
		return err
	}
	defer files.close()
	out := &attachment{c: c, name: path.Base(at.absolute)}
	if err := files.read(ctx, at, out); err != nil {
		return err
	}
	_, err = out.Write(nil)
	return err
}

// attachment starts the answer with its first bytes, so that a failure before has its status.
type attachment struct {
	c    *call
	name string
}

func (a *attachment) Write(p []byte) (int, error) {
	if !a.c.answering {
		a.c.answering = true
		h := a.c.w.Header()
		h.Set("Content-Type", "application/octet-stream")
		h.Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": a.name}))
		h.Set("Content-Security-Policy", "sandbox")
	}
	n, err := a.c.w.Write(p)
	if err != nil {
		return n, fault.New(fault.Canceled, "the client has gone: %w", err)
	}
	return n, nil
}

type written struct {
	Path string `json:"path"`
	Name string `json:"name"`
	Type string `json:"type"`
}

func upload(ctx context.Context, c *call) error {
	for name := range c.r.Header {
		if strings.HasPrefix(name, "X-Metadata-") {
			return unsupported("metadata on files", "leave it out; checkpoints and forks would not keep it")
		}
	}
	switch encoding := c.r.Header.Get("Content-Encoding"); encoding {
	case "", "identity":
	case "gzip":
		plain, err := gzip.NewReader(c.r.Body)
		if err != nil {
			return fault.New(fault.Invalid, "the upload is not in gzip; nothing was written")
		}
		c.r.Body = plain
	default:
		return unsupported("encoding for uploads but gzip", "send it as it is")
	}
	named := c.r.URL.Query().Get("path")
	if c.mediaType() == "multipart/form-data" {
		return c.uploadForm(ctx, named)
	}
	file, err := c.receive(ctx, named, c.r.Body)
	if err != nil {
		return err
	}
	return c.reply(http.StatusOK, []written{file})
}

// uploadForm writes each file of a form. If the URL names a path, only that is written.
func (c *call) uploadForm(ctx context.Context, named string) error {
	form, err := c.r.MultipartReader()
	if err != nil {
		return fault.New(fault.Invalid, "the form cannot be read: %w", err)
	}
	var all []written
	for {
		part, err := form.NextPart()
		switch ended := err == io.EOF; { //nolint:errorlint // a form that is cut short wraps it
		case ended && all == nil:
			return fault.New(fault.Invalid, "the form has no file").WithHint(`put it in a field named "file"`)
		case ended:
			return c.reply(http.StatusOK, all)
		case err != nil:
			return fault.New(fault.Invalid, "the form broke off after %d files: %w", len(all), err)
		case part.FormName() != "file":
			continue
		case named != "" && all != nil:
			return fault.New(fault.Invalid, "the form has several files for one path; only the first was written")
		}
		// The part's own method would cut the name's directories off.
		_, params, _ := mime.ParseMediaType(part.Header.Get("Content-Disposition"))
		file, err := c.receive(ctx, cmp.Or(named, formEscapes.Replace(params["filename"])), part)
		if err != nil {
			return err
		}
		all = append(all, file)
	}
}

// formEscapes undoes what HTML's forms do to a file's name.
var formEscapes = strings.NewReplacer("%22", `"`, "%0A", "\n", "%0D", "\r")

func (c *call) receive(ctx context.Context, name string, content io.Reader) (written, error) {
	if name == "" {
		return written{}, fault.New(fault.Invalid, "the upload names no path; nothing was written")
	}
	at := c.box.locate(name)
	files, err := c.box.filesFor(ctx, at)
	if err != nil {
		return written{}, err
	}
	defer files.close()
	return written{Path: at.absolute, Name: path.Base(at.absolute), Type: kindFile}, files.write(ctx, at, content)
}
