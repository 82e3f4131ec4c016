package sandboxcli

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"sigs.k8s.io/yaml"

	"allot.sh/allot/internal/cli/command"
	"allot.sh/allot/internal/sandbox"
	"allot.sh/allot/internal/sandbox/client"
	"allot.sh/allot/internal/sandbox/rootfs"
	"allot.sh/allot/internal/textfile"
	"allot.sh/allot/internal/workload/manifest"
)

const maxTemplateFile = 256 << 10

func newTemplateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "template", Short: "Manage the templates from which sandboxes start",
		Args: cobra.NoArgs, RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(newTemplateCreateCommand(), newTemplateGetCommand(),
		forNames("delete", "deleted", "Delete templates that have no sandboxes", func(cmd *cobra.Command, c client.Client, name string) error {
			return c.DeleteTemplate(cmd.Context(), name)
		}))
	return cmd
}

// openInput opens a file, or standard input for "-".
func openInput(cmd *cobra.Command, path string) (io.ReadCloser, error) {
	if path == "-" {
		return io.NopCloser(cmd.InOrStdin()), nil
	}
	return os.Open(path)
}

func newTemplateCreateCommand() *cobra.Command {
	var file string
	cmd := &cobra.Command{
		Use: "create -f FILE", Short: "Boot a template and save it", Args: cobra.NoArgs,
		RunE: withGateway(func(cmd *cobra.Command, c client.Client, _ []string) error {
			t, root, err := readTemplateFile(cmd, file)
			if err != nil {
				return err
			}
			if t, err = c.CreateTemplate(cmd.Context(), t, root); err == nil {
				fmt.Fprintln(cmd.OutOrStdout(), t.Name, "created")
			}
			return err
		}),
	}
	cmd.Flags().StringVarP(&file, "filename", "f", "", "the template, in YAML or JSON; - for standard input")
	_ = cmd.MarkFlagRequired("filename")
	return cmd
}

// readTemplateFile returns a template and, unless it has an image, a writer of its files.
func readTemplateFile(cmd *cobra.Command, path string) (_ sandbox.Template, root func(io.Writer) error, err error) {
	var t struct {
		sandbox.Template
		// Root is a folder or a tar, relative to the file.
		Root string `json:"root"`
	}
	in, err := openInput(cmd, path)
	if err != nil {
		return t.Template, nil, err
	}
	defer in.Close()
	text, err := textfile.Read(in, maxTemplateFile)
	if err == nil {
		text, err = yaml.YAMLToJSONStrict(text)
	}
	if err == nil {
		decoder := json.NewDecoder(bytes.NewReader(text))
		decoder.DisallowUnknownFields()
		if err = decoder.Decode(&t); err != nil {
			err = manifest.Plainly(err)
		}
	}
	if err = cmp.Or(err, t.Complete()); err != nil {
		return t.Template, nil, fmt.Errorf("%s: %w", path, err)
	}
	if t.Root == "" {
		return t.Template, nil, nil
	}
	if !filepath.IsAbs(t.Root) {
		t.Root = filepath.Join(filepath.Dir(path), t.Root)
	}
	info, err := os.Stat(t.Root)
	return t.Template, func(w io.Writer) error {
		if info.IsDir() {
			return rootfs.Write(w, t.Root)
		}
		archive, err := os.Open(t.Root)
		if err != nil {
			return err
		}
		defer archive.Close()
		_, err = io.Copy(w, archive)
		return err
	}, err
}

func newTemplateGetCommand() *cobra.Command {
	var format command.Format
	cmd := &cobra.Command{
		Use: "get [NAME...]", Aliases: []string{"list"}, Short: "Show templates",
		RunE: withGateway(func(cmd *cobra.Command, c client.Client, names []string) error {
			templates, err := getNamed(names, func(name string) (sandbox.Template, error) { return c.Template(cmd.Context(), name) },
				func() ([]sandbox.Template, error) { return c.Templates(cmd.Context()) })
			if err != nil {
				return err
			}
			return format.Print(cmd.OutOrStdout(), sandbox.List[sandbox.Template]{Items: templates}, func(out io.Writer) {
				fmt.Fprintln(out, "NAME\tRUNTIME\tPOOL\tCPU\tMEMORY\tGPUS\tIMAGE")
				for _, t := range templates {
					image, _, _ := strings.Cut(t.Image, "@")
					fmt.Fprintf(out, "%s\t%s\t%s\t%s\t%s\t%d\t%s\n", t.Name, t.Runtime, t.Pool, &t.Limits.CPU, &t.Limits.Memory, t.Limits.GPUs, cmp.Or(image, "-"))
				}
			})
		}),
	}
	format.AddFlag(cmd)
	return cmd
}
