package sandboxcli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/resource"

	"allot.sh/allot/internal/cli/command"
	"allot.sh/allot/internal/sandbox"
	"allot.sh/allot/internal/sandbox/client"
	"allot.sh/allot/internal/sandbox/fault"
)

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
			t, roots, err := readTemplateFile(cmd, file)
			if err != nil {
				return err
			}
			if err = createTemplate(cmd.Context(), c, t, roots); err == nil {
				fmt.Fprintln(cmd.OutOrStdout(), t.Name, "created")
			}
			return err
		}),
	}
	cmd.Flags().StringVarP(&file, "filename", "f", "", "the template, in YAML or JSON; - for standard input")
	_ = cmd.MarkFlagRequired("filename")
	return cmd
}

// createTemplate gives the gateway the logins in Docker's configuration only if a registry asks for one.
func createTemplate(ctx context.Context, c client.Client, t sandbox.Template, roots client.Roots) error {
	_, refusal := c.RequestTemplate(ctx, sandbox.TemplateRequest{Template: t}, roots)
	if fault.CodeOf(refusal) != fault.LoginNeeded {
		return refusal
	}
	credentials, err := dockerCredentials(ctx, t)
	if err != nil {
		return fmt.Errorf("%w\nand Docker's configuration gives none: %w", refusal, err)
	}
	if len(credentials) > 0 {
		_, refusal = c.RequestTemplate(ctx, sandbox.TemplateRequest{Template: t, Credentials: credentials}, roots)
	}
	if fault.CodeOf(refusal) == fault.LoginNeeded {
		return fmt.Errorf("%w\nCheck the image's name. If it is private, run `docker login` for its registry", refusal)
	}
	return refusal
}

// dockerCredentials returns the logins for the registries of a template's images.
func dockerCredentials(ctx context.Context, t sandbox.Template) (map[string]sandbox.Credential, error) {
	credentials := map[string]sandbox.Credential{}
	for _, c := range t.AllContainers() {
		image, err := name.ParseReference(c.Image)
		if err != nil {
			continue // it has root files, or the gateway will say what is wrong
		}
		authenticator, err := authn.Resolve(ctx, authn.DefaultKeychain, image.Context())
		if err != nil {
			return nil, err
		}
		login, err := authn.Authorization(ctx, authenticator)
		if err != nil {
			return nil, err
		}
		if *login != (authn.AuthConfig{}) {
			credentials[image.Context().RegistryStr()] = sandbox.Credential{
				Username: login.Username, Password: login.Password, IdentityToken: login.IdentityToken, RegistryToken: login.RegistryToken,
			}
		}
	}
	return credentials, nil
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
					cpu, memory := resource.NewMilliQuantity(t.TotalMilliCPU(), resource.DecimalSI), resource.NewQuantity(t.TotalMemory(), t.Limits.Memory.Format)
					fmt.Fprintf(out, "%s\t%s\t%s\t%s\t%s\t%d\t%s\n", t.Name, t.Runtime, t.Pool, cpu, memory, t.Limits.GPUs, cmp.Or(image, "-"))
				}
			})
		}),
	}
	format.AddFlag(cmd)
	return cmd
}
