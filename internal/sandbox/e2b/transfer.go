package e2b

import (
	"cmp"
	"compress/gzip"
	"context"
	"io"
	"mime"
	"mime/multipart"
	"net/http"
	"path"
	"strings"

	"allot.sh/allot/internal/sandbox/fault"
)

const maxUploads = 10_000

func copyHeaders(to, from http.Header, names ...string) {
	for _, name := range names {
		if value := from.Get(name); value != "" {
			to.Set(name, value)
		}
	}
}

func (c *call) download(w http.ResponseWriter, r *http.Request) error {
	name, conditions := r.URL.Query().Get("path"), http.Header{}
	copyHeaders(conditions, r.Header, "Range", "If-Range")
	file, err := c.guest.OpenFile(r.Context(), c.locate(name), conditions)
	if err != nil {
		return err
	}
	defer file.Body.Close()
	copyHeaders(w.Header(), file.Header, "Content-Length", "Content-Range", "Accept-Ranges", "Last-Modified", "Etag")
	// A browser must not run a sandbox's file as a page of the gateway's.
	w.Header().Set("Content-Type", "application/octet-stream")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": path.Base(name)}))
	if file.StatusCode == http.StatusPartialContent {
		w.WriteHeader(http.StatusPartialContent)
	}
	if _, err := io.Copy(w, file.Body); err != nil {
		panic(http.ErrAbortHandler) // so that a part is not taken for the whole
	}
	return nil
}

// written describes a file that was uploaded.
type written struct {
	Name string `json:"name"`
	Path string `json:"path"`
	Type string `json:"type"`
}

// upload takes one file as the body, or any number in a form.
func (c *call) upload(w http.ResponseWriter, r *http.Request) error {
	for name := range r.Header {
		if strings.HasPrefix(name, "X-Metadata-") {
			return unimplemented("metadata on files")
		}
	}
	body, err := decompress(r)
	if err != nil {
		return err
	}
	name, files := r.URL.Query().Get("path"), make([]written, 1)
	if kind, parameters, _ := mime.ParseMediaType(r.Header.Get("Content-Type")); kind == "multipart/form-data" {
		files, err = c.writeForm(r.Context(), name, multipart.NewReader(body, parameters["boundary"]))
	} else {
		files[0], err = c.write(r.Context(), name, body)
	}
	if err == nil {
		fault.WriteJSON(w, http.StatusOK, files)
	}
	return err
}

func decompress(r *http.Request) (io.Reader, error) {
	switch encoding := strings.ToLower(r.Header.Get("Content-Encoding")); encoding {
	case "", "identity":
		return r.Body, nil
	case "gzip":
		body, err := gzip.NewReader(r.Body)
		if err != nil {
			return nil, fault.Invalid.Errorf("cannot read the upload: %v", err)
		}
		return body, nil
	default:
		return nil, fault.Invalid.Errorf("Content-Encoding must be gzip or identity, not %.40q", encoding)
	}
}

// formEscapes undoes what a form does to a file's name.
var formEscapes = strings.NewReplacer("%22", `"`, "%0A", "\n", "%0D", "\r")

// writeForm writes each file to the path that is its name, or the only file to the path that is given.
func (c *call) writeForm(ctx context.Context, given string, form *multipart.Reader) ([]written, error) {
	files := []written{}
	for {
		part, err := form.NextPart()
		switch ended := err == io.EOF; { //nolint:errorlint // one that is wrapped means that the form was cut short
		case ended && len(files) > 0:
			return files, nil
		case ended:
			return nil, fault.Invalid.Errorf("the form has no field named file")
		case err != nil:
			return nil, fault.Invalid.Errorf("cannot read the upload: %v", err)
		case part.FormName() != "file":
			continue
		case given != "" && len(files) > 0:
			return nil, fault.Invalid.Errorf("the form has several files for one path")
		case len(files) == maxUploads:
			return nil, fault.Invalid.Errorf("a form may have %d files at most", maxUploads)
		}
		_, disposition, _ := mime.ParseMediaType(part.Header.Get("Content-Disposition")) // FileName would drop the folders
		file, err := c.write(ctx, cmp.Or(given, formEscapes.Replace(disposition["filename"])), part)
		if err != nil {
			return nil, err
		}
		files = append(files, file)
	}
}

func (c *call) write(ctx context.Context, name string, from io.Reader) (written, error) {
	if name == "" {
		return written{}, errNoPath
	}
	name = c.locate(name)
	if err := c.guest.WriteFile(ctx, name, nil, from); err != nil {
		return written{}, err
	}
	if !path.IsAbs(name) { // only the guest knows the user's home
		entry, err := c.guest.Stat(ctx, name)
		if err != nil {
			return written{}, err
		}
		name = entry.Path
	}
	return written{Name: path.Base(name), Path: path.Clean(name), Type: "file"}, nil
}
