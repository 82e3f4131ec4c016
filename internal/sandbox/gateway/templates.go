package gateway

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"mime/multipart"
	"net/http"
	"strings"
	"time"

	"allot.sh/allot/internal/sandbox"
	"allot.sh/allot/internal/sandbox/fault"
	"allot.sh/allot/internal/sandbox/link"
)

// maxTemplate leaves a template room in a header.
const maxTemplate = 60 << 10

func (g *gateway) createTemplate(w http.ResponseWriter, r *http.Request, tenant string) error {
	ctx := r.Context()
	request, form, err := readTemplate(r)
	if err != nil {
		return err
	}
	if _, err := g.Records.Template(ctx, tenant, request.Name); err == nil {
		return fault.Conflict.Errorf("the template %q exists already", request.Name)
	}
	if err := g.checkTemplateQuota(ctx, tenant, request.Template); err != nil {
		return err
	}
	write, err := g.findRoots(ctx, &request, form)
	if err != nil {
		return err
	}
	files, into := io.Pipe()
	defer func() { _ = files.Close() }()
	unreadable := make(chan error, 1)
	go func() {
		err := write(into)
		unreadable <- err // before the worker's failure that follows from it
		into.CloseWithError(err)
	}()
	t, body := link.Template{Template: request.Template, ID: sandbox.NewID()}, offer(files)
	// It parks like a wake-up, but gives up its turn as soon as a worker starts to read.
	var finish func() (link.Template, error)
	builder := waiter{tenant: tenant, since: time.Now()}
	err = g.line(t.Pool).enter(ctx, tenant, t.ID, func() (err error) {
		finish, err = g.beginBuild(ctx, builder, t, body)
		return err
	})
	if err != nil {
		return err
	}
	if t, err = finish(); err != nil {
		select {
		case cause := <-unreadable:
			return cmp.Or(cause, err)
		default:
			return err
		}
	}
	if err := g.Records.AddTemplate(ctx, tenant, g.quota(tenant), t); err != nil {
		return err
	}
	fault.WriteJSON(w, http.StatusCreated, t.Template)
	return nil
}

// readTemplate reads JSON, or the first part of a form, whose other parts are tars.
func readTemplate(r *http.Request) (request sandbox.TemplateRequest, form *multipart.Reader, err error) {
	var text io.Reader = r.Body
	if form, _ = r.MultipartReader(); form != nil {
		if text, err = nextPart(form, "template"); err != nil {
			return request, nil, err
		}
	}
	if err := fault.ReadJSON(text, maxRequest, &request); err != nil {
		return request, nil, err
	}
	err = request.Complete()
	return request, form, err
}

// beginBuild finds a worker that takes a template's files, and returns a function that waits until it is built.
func (g *gateway) beginBuild(ctx context.Context, w waiter, t link.Template, files *offered) (finish func() (link.Template, error), err error) {
	choices, err := g.fleet.choices(t, t.ID, "", "")
	if err != nil {
		return nil, err
	}
	for m, displace := range g.attempts(ctx, w, t, choices) {
		var built link.Template
		done := make(chan error, 1)
		go func() {
			ctx, end := g.builds.begin(ctx, w.tenant, m.ID, t)
			defer end()
			err := g.build(ctx, m, t, displace, files, &built)
			if err != nil && errors.Is(context.Cause(ctx), errBuildDisplaced) {
				err = errBuildDisplaced
			}
			done <- err
		}()
		select {
		case <-files.opened:
			return func() (link.Template, error) { err := <-done; return built, err }, nil
		case err = <-done:
			if code := fault.CodeOf(err); files.touched() || code != fault.Full && code != fault.Unavailable && code != fault.Elsewhere {
				refusal := err // which the return overwrites
				return func() (link.Template, error) { return built, refusal }, nil
			}
		}
	}
	return nil, fault.Full.Errorf("no worker can boot the template now: %v", err)
}

func (g *gateway) build(ctx context.Context, m member, t link.Template, displace []string, files io.Reader, built *link.Template) error {
	text, err := json.Marshal(t)
	if err != nil || len(text) > maxTemplate {
		return fault.Invalid.Errorf("the template, with its image's settings, exceeds %d KiB", maxTemplate>>10)
	}
	ctx, cancel := m.bound(ctx)
	defer cancel()
	header := http.Header{link.TemplateHeader: {string(text)}, link.DisplaceHeader: {strings.Join(displace, " ")}, "Expect": {"100-continue"}}
	answer, err := g.workers.Post(ctx, m.Address, link.BuildPath, header, files)
	if err != nil {
		return err
	}
	return link.Decode(answer, built)
}

func (g *gateway) listTemplates(w http.ResponseWriter, r *http.Request, tenant string) error {
	return writePage(w, r, func(after string, limit int) ([]link.Template, error) {
		return g.Records.Templates(r.Context(), tenant, after, limit)
	}, func(t link.Template) (sandbox.Template, string) { return t.Template, t.Name })
}

func (g *gateway) getTemplate(w http.ResponseWriter, r *http.Request, tenant string) error {
	t, err := g.Records.Template(r.Context(), tenant, r.PathValue("name"))
	if err == nil {
		fault.WriteJSON(w, http.StatusOK, t.Template)
	}
	return err
}

func (g *gateway) deleteTemplate(w http.ResponseWriter, r *http.Request, tenant string) error {
	err := g.Records.DeleteTemplate(r.Context(), tenant, r.PathValue("name"))
	if err == nil {
		w.WriteHeader(http.StatusNoContent)
	}
	return err
}
