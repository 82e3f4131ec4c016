package sandboxcli

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"allot.sh/allot/internal/sandbox"
	"allot.sh/allot/internal/sandbox/client"
	"allot.sh/allot/internal/sandbox/rootfs"
	"allot.sh/allot/internal/textfile"
	"allot.sh/allot/internal/workload/manifest"
)

const maxTemplateFile = 256 << 10

// templateFile is a template as users write it. Each Root is a folder or a tar, relative to the file.
type templateFile struct {
	sandbox.Template
	Root    string `json:"root"`
	Helpers []struct {
		sandbox.Container
		Root string `json:"root"`
	} `json:"containers"`
}

// readTemplateFile returns a template, and writers of the files that come from no image.
func readTemplateFile(cmd *cobra.Command, path string) (sandbox.Template, client.Roots, error) {
	in, err := openInput(cmd, path)
	if err != nil {
		return sandbox.Template{}, nil, err
	}
	defer in.Close()
	var file templateFile
	err = file.decode(in)
	t, places := file.Template, map[string]string{"": file.Root}
	for _, helper := range file.Helpers {
		t.Containers, places[helper.Name] = append(t.Containers, helper.Container), helper.Root
	}
	err = cmp.Or(err, t.Complete())
	roots := client.Roots{}
	for _, c := range t.AllContainers() {
		switch place := places[c.Name]; {
		case err != nil:
		case (place == "") == (c.Image == ""):
			err = c.Blame(errors.New("give either image or root"))
		case place != "":
			roots[c.Name], err = rootWriter(filepath.Dir(path), place)
		}
	}
	if err != nil {
		return t, nil, fmt.Errorf("%s: %w", path, err)
	}
	return t, roots, nil
}

func (f *templateFile) decode(in io.Reader) error {
	text, err := textfile.ReadYAMLAsJSON(in, maxTemplateFile)
	if err != nil {
		return err
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(f); err != nil {
		return manifest.Plainly(err)
	}
	return nil
}

func rootWriter(dir, root string) (func(io.Writer) error, error) {
	if !filepath.IsAbs(root) {
		root = filepath.Join(dir, root)
	}
	info, err := os.Stat(root)
	return func(w io.Writer) error {
		if info.IsDir() {
			return rootfs.Write(w, root)
		}
		archive, err := os.Open(root)
		if err != nil {
			return err
		}
		defer archive.Close()
		_, err = io.Copy(w, archive)
		return err
	}, err
}
