// Package client calls the sandbox API.
package client

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"strings"

	"allot.sh/allot/internal/sandbox"
	"allot.sh/allot/internal/sandbox/fault"
	"allot.sh/allot/internal/sandbox/guest"
)

// Client acts for one tenant.
type Client struct {
	URL, Token string
	// Transport, if nil, is the default one, which trusts this machine's authorities.
	Transport http.RoundTripper
}

// Do sends a request, and returns the response whatever its status. It follows no redirect.
func (c Client) Do(ctx context.Context, method, path string, header http.Header, body io.Reader) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, strings.TrimSuffix(c.URL, "/")+path, body)
	if err != nil {
		return nil, err
	}
	if header != nil {
		request.Header = header
	}
	request.Header.Set("Authorization", "Bearer "+c.Token)
	response, err := cmp.Or(c.Transport, http.DefaultTransport).RoundTrip(request)
	if err != nil {
		return nil, fmt.Errorf("cannot reach the gateway at %s: %w", c.URL, err)
	}
	return response, nil
}

// exchange has read consume a successful response.
func (c Client) exchange(ctx context.Context, method, path string, header http.Header, body io.Reader, read func(io.Reader) error) error {
	response, err := c.Do(ctx, method, path, header, body)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if err := fault.Of(response); err != nil {
		return err
	}
	return read(response.Body)
}

func copyTo(w io.Writer) func(io.Reader) error {
	return func(r io.Reader) error { _, err := io.Copy(w, r); return err }
}

func decodeTo[T any](value *T) func(io.Reader) error {
	return func(r io.Reader) error { return json.NewDecoder(r).Decode(value) }
}

func post[Out, In any](ctx context.Context, c Client, path string, in In) (out Out, err error) {
	text, err := json.Marshal(in)
	if err == nil {
		err = c.exchange(ctx, http.MethodPost, path, http.Header{"Content-Type": {"application/json"}}, bytes.NewReader(text), decodeTo(&out))
	}
	return out, err
}

func get[T any](ctx context.Context, c Client, path string) (value T, err error) {
	err = c.exchange(ctx, http.MethodGet, path, nil, nil, decodeTo(&value))
	return value, err
}

func list[T any](ctx context.Context, c Client, path string, query url.Values) ([]T, error) {
	all := []T{}
	for after := ""; ; {
		query.Set("after", after)
		page, err := get[sandbox.List[T]](ctx, c, path+"?"+query.Encode())
		if all, after = append(all, page.Items...), page.Next; err != nil || after == "" {
			return all, err
		}
	}
}

func sandboxPath(name string) string { return "/v1/sandboxes/" + url.PathEscape(name) }

// Create creates or forks sandboxes.
func (c Client) Create(ctx context.Context, creation sandbox.Creation) ([]sandbox.Sandbox, error) {
	made, err := post[sandbox.List[sandbox.Sandbox]](ctx, c, "/v1/sandboxes", creation)
	return made.Items, err
}

// Sandbox returns a sandbox.
func (c Client) Sandbox(ctx context.Context, name string) (sandbox.Sandbox, error) {
	return get[sandbox.Sandbox](ctx, c, sandboxPath(name))
}

// Sandboxes returns all sandboxes.
func (c Client) Sandboxes(ctx context.Context) ([]sandbox.Sandbox, error) {
	return c.SandboxesWith(ctx, nil)
}

// Suspend steps a sandbox down.
func (c Client) Suspend(ctx context.Context, name string, to sandbox.State) (sandbox.Sandbox, error) {
	return post[sandbox.Sandbox](ctx, c, sandboxPath(name)+"/suspend", sandbox.Suspension{To: to})
}

// Resume wakes a sandbox.
func (c Client) Resume(ctx context.Context, name string) (sandbox.Sandbox, error) {
	return post[sandbox.Sandbox](ctx, c, sandboxPath(name)+"/resume", struct{}{})
}

// Restart boots a sandbox afresh, with its files.
func (c Client) Restart(ctx context.Context, name string) (sandbox.Sandbox, error) {
	return post[sandbox.Sandbox](ctx, c, sandboxPath(name)+"/restart", struct{}{})
}

// Delete deletes a sandbox.
func (c Client) Delete(ctx context.Context, name string) error {
	return c.exchange(ctx, http.MethodDelete, sandboxPath(name), nil, nil, copyTo(io.Discard))
}

// Request sends a request to a sandbox's own server, and copies a successful answer.
func (c Client) Request(ctx context.Context, name, method, path string, body io.Reader, to io.Writer) error {
	return c.exchange(ctx, method, sandboxPath(name)+"/http/"+strings.TrimPrefix(path, "/"), nil, body, copyTo(to))
}

// Exec runs a command in a sandbox, and returns its exit code.
func (c Client) Exec(ctx context.Context, name string, e guest.Exec, stdout, stderr io.Writer) (code int, err error) {
	return c.Guest(name).Exec(ctx, e, Print(stdout, stderr))
}

// ReadFile copies a file out of a sandbox.
func (c Client) ReadFile(ctx context.Context, name, path string, to io.Writer) error {
	return c.Guest(name).ReadFile(ctx, path, to)
}

// WriteFile copies a file into a sandbox.
func (c Client) WriteFile(ctx context.Context, name, path string, executable bool, from io.Reader) error {
	mode := fs.FileMode(0o644)
	if executable {
		mode = 0o755
	}
	return c.Guest(name).WriteFile(ctx, path, &mode, from)
}

// Logs copies the end of what a sandbox's command wrote.
func (c Client) Logs(ctx context.Context, name string, to io.Writer) error {
	return c.Guest(name).Logs(ctx, to)
}
