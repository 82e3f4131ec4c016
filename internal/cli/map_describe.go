package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"allot.sh/allot/internal/cli/command"
	"allot.sh/allot/internal/workload/manifest"
	"allot.sh/allot/workloadmap"
)

// described is what `allot map describe` prints for one workload.
type described struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Namespace  string `json:"namespace,omitempty"`
	Name       string `json:"name"`
	Map        string `json:"map"`
	*workloadmap.Description
}

func newMapDescribeCommand() *cobra.Command {
	var flags workloadFlags
	var format command.Format
	var files []string
	cmd := &cobra.Command{
		Use:   "describe (TYPE/NAME... | -f FILE)",
		Short: "Show a workload's components, gangs and total resources",
		Example: `  allot map describe jobset/train
  allot map describe -f train.yaml -o json
  allot map describe -f sweep.yaml --map sweep-map.yaml`,
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			var all []described
			switch {
			case (len(args) > 0) == (len(files) > 0):
				return errors.New("give either TYPE/NAME or -f FILE")
			case len(files) > 0:
				all, err = describeFiles(cmd, files, flags.mapFiles)
			default:
				all, err = describeStored(cmd, args, &flags)
			}
			for i, d := range all {
				if i > 0 {
					fmt.Fprint(cmd.OutOrStdout(), map[command.Format]string{"": "\n", "table": "\n", "wide": "\n", "yaml": "---\n"}[format])
				}
				if err := format.Print(cmd.OutOrStdout(), d, func(out io.Writer) { d.print(out, format == "wide") }); err != nil {
					return err
				}
			}
			return err
		},
	}
	flags.addFlags(cmd)
	format.AddFlag(cmd)
	cmd.Flags().StringArrayVarP(&files, "filename", "f", nil, "file of workloads, or - for standard input; no cluster is needed")
	return cmd
}

func describeWith(m *workloadmap.Map, workload *unstructured.Unstructured) (described, error) {
	description, err := m.Describe(workload)
	return described{
		APIVersion: workload.GetAPIVersion(), Kind: workload.GetKind(), Namespace: workload.GetNamespace(),
		Name: cmp.Or(workload.GetName(), workload.GetGenerateName()), Map: m.Definition().Name, Description: description,
	}, err
}

// describeFiles passes over objects that have no map, such as a Service, if any has one.
func describeFiles(cmd *cobra.Command, files, mapFiles []string) (all []described, err error) {
	added, err := readMaps(mapFiles, cmd.InOrStdin())
	if err != nil {
		return nil, err
	}
	objects, err := manifest.Load(files, cmd.InOrStdin())
	if err != nil {
		return nil, err
	}
	catalog := workloadmap.Builtin().With(added...)
	var unmapped, failed []error
	for _, object := range objects {
		if m := catalog.For(object.Kind); m == nil {
			unmapped = append(unmapped, object.Errorf("%w", errNoMap(object.Kind)))
		} else if d, err := describeObject(m, object); err != nil {
			failed = append(failed, err)
		} else {
			all = append(all, d)
		}
	}
	if all == nil && failed == nil {
		return nil, append(unmapped, fmt.Errorf("%s: no workload", strings.Join(files, ", ")))[0]
	}
	for _, err := range unmapped {
		fmt.Fprintln(cmd.ErrOrStderr(), "warning:", err)
	}
	return all, workloadFailures(failed)
}

func describeObject(m *workloadmap.Map, object manifest.Object) (described, error) {
	workload := &unstructured.Unstructured{}
	if err := object.Decode(&workload.Object); err != nil {
		return described{}, err
	}
	workload.SetGroupVersionKind(object.Kind)
	d, err := describeWith(m, workload)
	if err != nil {
		return d, object.Errorf("%w", err)
	}
	return d, nil
}

func describeStored(cmd *cobra.Command, args []string, flags *workloadFlags) (all []described, err error) {
	err = flags.eachTarget(cmd, "describe", args, func(_ string, found target) error {
		workload, err := found.Get(cmd.Context(), found.name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		d, err := describeWith(found.m, workload)
		if err == nil {
			all = append(all, d)
		}
		return err
	})
	return all, err
}

func (d described) print(out io.Writer, wide bool) {
	var gangs []string
	for _, gang := range d.Gangs {
		text := fmt.Sprint(gang.MinPods, " pods start together")
		if gang.MinPods <= 1 {
			text = "one pod may start alone"
		}
		if len(d.Gangs) > 1 {
			text += " (" + workloadText(gang.Name) + ")"
		}
		gangs = append(gangs, text)
	}
	fmt.Fprintf(out, "Workload: %s %s\nPhase:    %s\nGang:     %s\n\n", d.Kind, workloadText(strings.TrimPrefix(d.Namespace+"/"+d.Name, "/")),
		strings.Join(d.Phases, ", "), cmp.Or(strings.Join(gangs, ", "), "decided by what its controller makes"))
	row := func(name string, t workloadmap.Totals, more string) {
		fmt.Fprintf(out, "%s\t%d\t%v\t%s\t%s%s\n", workloadText(name), t.Pods, t.GPUs, t.Requests.Cpu(), t.Requests.Memory(), more)
	}
	header, end := "COMPONENT\tPODS\tGPU\tCPU\tMEMORY", ""
	if wide {
		header, end = header+"\tMIN\tMAX\tIMAGES", "\t-\t-\t-"
	}
	fmt.Fprintln(out, header)
	for _, c := range d.Components {
		var more string
		if wide {
			var images []string
			for _, container := range c.Template.Spec.Containers {
				images = append(images, workloadText(container.Image))
			}
			more = fmt.Sprintf("\t%d\t%d\t%s", c.MinPods, c.MaxPods, cmp.Or(strings.Join(images, ","), "-"))
		}
		row(strings.TrimSuffix(c.Name+"/"+c.Instance, "/"), c.Totals, more)
	}
	row("TOTAL", d.Totals, end)
}
