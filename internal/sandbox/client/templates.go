package client

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"mime/multipart"
	"net/http"
	"net/url"

	"allot.sh/allot/internal/sandbox"
)

func templatePath(name string) string { return "/v1/templates/" + url.PathEscape(name) }

// Roots write the tar of each container that has no image. They are by its name, which for the main one is "".
type Roots map[string]func(io.Writer) error

// CreateTemplate is RequestTemplate for one container that needs no credentials. Unless it has an image, root writes its files.
func (c Client) CreateTemplate(ctx context.Context, t sandbox.Template, root func(io.Writer) error) (sandbox.Template, error) {
	roots := Roots{}
	if root != nil {
		roots[""] = root
	}
	return c.RequestTemplate(ctx, sandbox.TemplateRequest{Template: t}, roots)
}

// RequestTemplate boots a template and saves it.
func (c Client) RequestTemplate(ctx context.Context, request sandbox.TemplateRequest, roots Roots) (built sandbox.Template, err error) {
	if len(roots) == 0 {
		return post[sandbox.Template](ctx, c, "/v1/templates", request)
	}
	from, to := io.Pipe()
	form := multipart.NewWriter(to)
	written := make(chan error, 1)
	go func() {
		err := writeForm(form, request, roots)
		to.CloseWithError(err)
		written <- err
	}()
	err = c.exchange(ctx, http.MethodPost, "/v1/templates", http.Header{"Content-Type": {form.FormDataContentType()}}, from, decodeTo(&built))
	_ = from.Close()
	if cause := <-written; !errors.Is(cause, io.ErrClosedPipe) {
		err = cmp.Or(cause, err)
	}
	return built, err
}

func writeForm(form *multipart.Writer, request sandbox.TemplateRequest, roots Roots) error {
	part, err := form.CreateFormField("template")
	if err == nil {
		err = json.NewEncoder(part).Encode(request)
	}
	for _, c := range request.AllContainers() {
		if write := roots[c.Name]; write != nil && err == nil {
			if part, err = form.CreateFormFile(c.RootPart(), "root.tar"); err == nil {
				err = write(part)
			}
		}
	}
	if err != nil {
		return err
	}
	return form.Close()
}

// Template returns a template.
func (c Client) Template(ctx context.Context, name string) (sandbox.Template, error) {
	return get[sandbox.Template](ctx, c, templatePath(name))
}

// Templates returns all templates.
func (c Client) Templates(ctx context.Context) ([]sandbox.Template, error) {
	return list[sandbox.Template](ctx, c, "/v1/templates", url.Values{})
}

// DeleteTemplate deletes a template.
func (c Client) DeleteTemplate(ctx context.Context, name string) error {
	return c.exchange(ctx, http.MethodDelete, templatePath(name), nil, nil, copyTo(io.Discard))
}
