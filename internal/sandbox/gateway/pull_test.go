package gateway

import (
	"archive/tar"
	"bytes"
	"cmp"
	"errors"
	"io"
	"log"
	"net/http/httptest"
	"slices"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"allot.sh/allot/internal/sandbox"
)

func layerOf(t *testing.T, entries ...tar.Header) v1.Layer {
	t.Helper()
	var files bytes.Buffer
	archive := tar.NewWriter(&files)
	for _, h := range entries {
		if err := archive.WriteHeader(&h); err != nil {
			t.Fatal(err)
		}
	}
	if err := archive.Close(); err != nil {
		t.Fatal(err)
	}
	return static.NewLayer(files.Bytes(), types.DockerUncompressedLayer)
}

func TestLaterLayersDeleteFilesAndLinksSurvive(t *testing.T) {
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	defer server.Close()
	host := server.Listener.Addr().String()
	image, imageErr := mutate.AppendLayers(empty.Image,
		layerOf(t, tar.Header{Name: "kept"}, tar.Header{Name: "deleted"}, tar.Header{Name: "replaced/old"},
			tar.Header{Name: "bin/absolute", Typeflag: tar.TypeSymlink, Linkname: "/kept"},
			tar.Header{Name: "bin/relative", Typeflag: tar.TypeSymlink, Linkname: "../kept"}),
		layerOf(t, tar.Header{Name: ".wh.deleted"}, tar.Header{Name: "replaced/.wh..wh..opq"}, tar.Header{Name: "replaced/new"}))
	tag, tagErr := name.NewTag(host + "/layers:1")
	if err := cmp.Or(imageErr, tagErr, remote.Write(tag, image)); err != nil {
		t.Fatal(err)
	}
	files := new(bytes.Buffer)
	source, err := pull(t.Context(), &sandbox.Container{Image: tag.String()}, []string{host}, nil)
	if err == nil {
		err = source(func(r io.Reader) error { _, err := files.ReadFrom(r); return err })
	}
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	archive := tar.NewReader(files)
	h, err := archive.Next()
	for ; err == nil; h, err = archive.Next() {
		got = append(got, h.Name)
	}
	slices.Sort(got)
	if want := []string{"bin/absolute", "bin/relative", "kept", "replaced/new"}; !errors.Is(err, io.EOF) || !slices.Equal(got, want) {
		t.Errorf("got %q and the error %v, want %q", got, err, want)
	}
}
