package gateway

import (
	"archive/tar"
	"context"
	"io"
	"mime/multipart"
	"path"

	"allot.sh/allot/internal/sandbox"
	"allot.sh/allot/internal/sandbox/fault"
	"allot.sh/allot/internal/sandbox/guest"
	"allot.sh/allot/internal/sandbox/rootfs"
)

// source has the tar of one container's files read.
type source func(read func(io.Reader) error) error

// findRoots completes a template from its images, and returns what writes the files of all its containers as one tar.
// The form, if there is one, has the files of those with no image.
func (g *gateway) findRoots(ctx context.Context, request *sandbox.TemplateRequest, form *multipart.Reader) (write func(io.Writer) error, err error) {
	containers := request.AllContainers()
	sources, uploads := make([]source, len(containers)), 0
	for i := range containers {
		switch c := &containers[i]; {
		case c.Image != "":
			sources[i], err = pull(ctx, c, g.Registries, request.Credentials)
		case form != nil:
			sources[i], uploads = uploaded(form, c.RootPart()), uploads+1
		default:
			err = errImageOrRoot
		}
		if err != nil {
			return nil, containers[i].Blame(err)
		}
	}
	if form != nil && uploads == 0 {
		return nil, errImageOrRoot
	}
	t, main := &request.Template, containers[0]
	t.Image, t.Command, t.Env, t.Dir, t.User, t.Containers = main.Image, main.Command, main.Env, main.Dir, main.User, containers[1:]
	return func(w io.Writer) error { return writeRoots(w, containers, sources) }, nil
}

var errImageOrRoot = fault.Invalid.Errorf("a template needs either an image or root files, and so does each of its containers")

func nextPart(form *multipart.Reader, name string) (io.Reader, error) {
	part, err := form.NextPart()
	if err != nil || part.FormName() != name {
		return nil, fault.Invalid.Errorf("the form's next part must be %s: it has template, root and each root-CONTAINER, in that order", name)
	}
	return part, nil
}

func uploaded(form *multipart.Reader, name string) source {
	return func(read func(io.Reader) error) error {
		part, err := nextPart(form, name)
		if err != nil {
			return err
		}
		if err := read(part); err != nil {
			return fault.Invalid.Errorf("cannot read the root files: %v", err)
		}
		return nil
	}
}

func writeRoots(w io.Writer, containers []sandbox.Container, sources []source) error {
	if len(containers) == 1 {
		return sources[0](func(files io.Reader) error { _, err := io.Copy(w, files); return err })
	}
	archive := tar.NewWriter(w)
	for i, c := range containers {
		folder, skip := path.Join(guest.HelperRoots, c.Name), ""
		if c.Name == "" {
			folder, skip = "/", path.Dir(guest.HelperRoots)
		}
		if err := sources[i](func(files io.Reader) error { return rootfs.Graft(archive, files, folder, skip) }); err != nil {
			return c.Blame(err)
		}
	}
	return archive.Close()
}
