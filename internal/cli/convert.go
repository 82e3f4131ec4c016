package cli

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"sigs.k8s.io/yaml"

	"allot.sh/allot/internal/workload/convert"
	"allot.sh/allot/internal/workload/manifest"
)

func newConvertCommand() *cobra.Command {
	var files []string
	cmd := &cobra.Command{
		Use:   "convert -f FILE",
		Short: "Turn Run:ai workload YAML into standard manifests",
		Long: `Turn Run:ai's version 2 workloads into standard manifests. Other objects pass
through unchanged. Each field that is not carried over is named on standard error.`,
		Example: "  allot convert -f training.yaml | kubectl apply -f -",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			objects, err := manifest.Load(files, cmd.InOrStdin())
			if err != nil {
				return err
			}
			documents, err := convertAll(cmd, objects)
			if err == nil {
				_, err = fmt.Fprint(cmd.OutOrStdout(), strings.Join(documents, "---\n"))
			}
			return err
		},
	}
	cmd.Flags().StringArrayVarP(&files, "filename", "f", nil, "file of workloads, or - for standard input")
	_ = cmd.MarkFlagRequired("filename")
	return cmd
}

// convertAll names every workload that it cannot convert, so that all can be mended at once.
func convertAll(cmd *cobra.Command, objects []manifest.Object) (documents []string, err error) {
	var failed []error
	found := false
	for _, object := range objects {
		if !convert.Converts(object.Kind) {
			text, err := yaml.JSONToYAML(object.JSON())
			if err != nil {
				return nil, object.Errorf("%w", err)
			}
			documents = append(documents, string(text))
			continue
		}
		found = true
		manifests, dropped, err := convert.Convert(object)
		if err != nil {
			failed = append(failed, err)
		}
		for _, field := range dropped {
			fmt.Fprintln(cmd.ErrOrStderr(), "warning:", object.Errorf("not carried over: %s", workloadText(field)))
		}
		for _, m := range manifests {
			text, err := yaml.Marshal(m)
			if err != nil {
				return nil, object.Errorf("%w", err)
			}
			documents = append(documents, string(text))
		}
	}
	if !found {
		return nil, errors.New("found no TrainingWorkload, InteractiveWorkload, InferenceWorkload or DistributedWorkload of run.ai")
	}
	return documents, workloadFailures(failed)
}
