package client

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"strconv"

	"allot.sh/allot/internal/sandbox/guest"
)

// about returns the query for a path, with more names and values in turn.
func (g Guest) about(path string, more ...string) url.Values {
	query := url.Values{"path": {path}}
	if g.User != "" {
		query.Set("user", g.User)
	}
	for i := 0; i < len(more); i += 2 {
		query.Set(more[i], more[i+1])
	}
	return query
}

// OpenFile starts to read a file. The header may have Range, and the conditions that go with it.
// The reading of a whole file carries on if the connection is cut.
func (g Guest) OpenFile(ctx context.Context, path string, header http.Header) (*http.Response, error) {
	open := func(header http.Header) (*http.Response, error) {
		return g.open(ctx, http.MethodGet, "/files", g.about(path), header, nil)
	}
	response, err := open(header)
	if err == nil && response.StatusCode == http.StatusOK && response.Header.Get("Etag") != "" {
		response.Body = &download{ReadCloser: response.Body, ctx: ctx, open: open, version: response.Header.Get("Etag")}
	}
	return response, err
}

// ReadFile copies a file out.
func (g Guest) ReadFile(ctx context.Context, path string, to io.Writer) error {
	response, err := g.OpenFile(ctx, path, nil)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	return copyTo(to)(response.Body)
}

// WriteFile creates or replaces a file, whole or not at all, and makes the folders above it.
// With no mode, a file that exists keeps its own.
func (g Guest) WriteFile(ctx context.Context, path string, mode *fs.FileMode, from io.Reader) error {
	query := g.about(path)
	if mode != nil {
		query.Set("mode", strconv.FormatUint(uint64(mode.Perm()), 8))
		query.Set("executable", strconv.FormatBool(*mode&0o100 != 0)) // all that an old guest knows
	}
	return g.send(ctx, http.MethodPut, "/files", query, from)
}

// Stat describes a file.
func (g Guest) Stat(ctx context.Context, path string) (guest.Entry, error) {
	return ask[guest.Entry](ctx, g, http.MethodGet, "/files/stat", g.about(path), nil)
}

// List describes what is in a folder, down to a depth of 1 or more. It follows no link within the folder.
func (g Guest) List(ctx context.Context, path string, depth int) ([]guest.Entry, error) {
	all, err := ask[guest.List[guest.Entry]](ctx, g, http.MethodGet, "/files/list", g.about(path, "depth", strconv.Itoa(depth)), nil)
	return all.Items, err
}

// MakeFolder makes a folder and those above it. It is a Conflict if the folder exists.
func (g Guest) MakeFolder(ctx context.Context, path string) (guest.Entry, error) {
	return ask[guest.Entry](ctx, g, http.MethodPost, "/files/folder", g.about(path), nil)
}

// Move renames a file or a folder, and makes the folders above its new name.
func (g Guest) Move(ctx context.Context, path, to string) (guest.Entry, error) {
	return ask[guest.Entry](ctx, g, http.MethodPost, "/files/move", g.about(path, "to", to), nil)
}

// Remove removes a file, or a folder with all that is in it. It need not exist.
func (g Guest) Remove(ctx context.Context, path string) error {
	return g.send(ctx, http.MethodDelete, "/files", g.about(path), nil)
}

// ReadFolder returns a tar of a folder, whose names are relative to it.
func (g Guest) ReadFolder(ctx context.Context, path string) (io.ReadCloser, error) {
	response, err := g.open(ctx, http.MethodGet, "/files/tar", g.about(path), nil, nil)
	if err != nil {
		return nil, err
	}
	return response.Body, nil
}

// WriteFolder unpacks a tar into a folder, which it makes if need be.
func (g Guest) WriteFolder(ctx context.Context, path string, tar io.Reader) error {
	return g.send(ctx, http.MethodPut, "/files/tar", g.about(path), tar)
}

// Watch has the guest note every change in a folder from now on, until Unwatch.
func (g Guest) Watch(ctx context.Context, path string, recursive bool) (guest.Watch, error) {
	return ask[guest.Watch](ctx, g, http.MethodPost, "/watches", g.about(path, "recursive", strconv.FormatBool(recursive)), nil)
}

func watchPath(id string) string { return "/watches/" + url.PathEscape(id) }

// Unwatch ends a watch.
func (g Guest) Unwatch(ctx context.Context, id string) error {
	return g.send(ctx, http.MethodDelete, watchPath(id), nil, nil)
}

// Changes returns the changes that no earlier call of Changes has returned, without waiting for any.
func (g Guest) Changes(ctx context.Context, id string) ([]guest.Change, error) {
	all, err := ask[guest.List[guest.Change]](ctx, g, http.MethodPost, watchPath(id)+"/take", nil, nil)
	return all.Items, err
}

// Follow passes on a watch's changes from an offset, as they happen, until the watch is ended.
// If the connection is cut, it carries on from where it was.
func (g Guest) Follow(ctx context.Context, id string, offset int64, handle func(guest.Change) error) error {
	var refusal error
	err := persist(ctx, func() (bool, error) {
		response, err := g.open(ctx, http.MethodGet, watchPath(id), url.Values{"offset": {strconv.FormatInt(offset, 10)}}, nil, nil)
		if err != nil {
			return false, err
		}
		defer response.Body.Close()
		for changes := newLines[guest.Change](response.Body); refusal == nil; {
			change, err := changes.next()
			if errors.Is(err, io.EOF) {
				break
			} else if err != nil {
				return true, err
			}
			offset, refusal = change.Offset, handle(change)
		}
		return true, nil
	})
	if refusal != nil {
		return refusal
	}
	return err
}
