package command

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"
	"sigs.k8s.io/yaml"
)

// Format is the value of -o.
type Format string

var formats = []string{"table", "wide", "json", "yaml"}

func (f *Format) String() string { return cmp.Or(string(*f), "table") }

// Type implements pflag.Value.
func (f *Format) Type() string { return "format" }

// Set implements pflag.Value.
func (f *Format) Set(text string) error {
	if !slices.Contains(formats, text) {
		return fmt.Errorf("expected one of %s", strings.Join(formats, ", "))
	}
	*f = Format(text)
	return nil
}

// AddFlag adds -o.
func (f *Format) AddFlag(cmd *cobra.Command) {
	cmd.Flags().VarP(f, "output", "o", strings.Join(formats, ", "))
	_ = cmd.RegisterFlagCompletionFunc("output", cobra.FixedCompletions(formats, cobra.ShellCompDirectiveNoFileComp))
}

// Print writes the value as JSON or YAML, or else has table write columns separated by tabs.
func (f *Format) Print(out io.Writer, value any, table func(io.Writer)) (err error) {
	var text []byte
	switch *f {
	case "json":
		text, err = json.MarshalIndent(value, "", "  ")
		text = append(text, '\n')
	case "yaml":
		text, err = yaml.Marshal(value)
	default:
		columns := tabwriter.NewWriter(out, 0, 0, 3, ' ', 0)
		table(columns)
		return columns.Flush()
	}
	if err == nil {
		_, err = out.Write(text)
	}
	return err
}
