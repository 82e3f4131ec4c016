package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"allot.sh/allot/api"
	resources "allot.sh/allot/api/resources/v1alpha1"
	"allot.sh/allot/internal/cli/command"
	"allot.sh/allot/internal/inspect/inert"
)

// statusPatience is how long a new project's status is waited for.
const statusPatience = 10 * time.Second

func newCreateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "create", Short: "Set up a team", Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error { return errors.New("say what to create: project") },
	}
	cmd.AddCommand(newCreateProjectCommand())
	return cmd
}

func newCreateProjectCommand() *cobra.Command {
	var cluster command.Connection
	var request projectRequest
	var format command.Format
	var dryRun bool
	cmd := &cobra.Command{
		Use:   "project NAME --gpus N",
		Short: "Give a team a namespace, a queue in each pool, a budget and its members' rights",
		Example: `  allot create project vision --gpus 16 --member ada --member grace
  allot create project speech --gpus 8 --pool h100,t4=32 --budget 20 --group speech-team
  allot create project robots --gpus 8 --dry-run > robots.yaml`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) != 1 {
				return errors.New("give one name for the project")
			}
			request.name = args[0]
			objects, err := request.build()
			switch {
			case err != nil:
				return err
			case dryRun:
				return printObjects(cmd, objects.all(), format)
			}
			c := creator{cmd: cmd, quiet: format == "json" || format == "yaml"}
			if err := c.connect(&cluster); err != nil {
				return err
			}
			if err := c.createProject(cmd.Context(), objects); err != nil || !c.quiet {
				return err
			}
			return printObjects(cmd, objects.all(), format)
		},
	}
	cluster.AddFlags(cmd)
	format.AddFlag(cmd)
	f := cmd.Flags()
	f.BoolVar(&dryRun, "dry-run", false, "print the manifests and create nothing; no cluster is needed")
	f.StringVarP(&request.gpus, "gpus", "g", "", "`number` of GPUs that it is guaranteed in each pool")
	f.StringVar(&request.limit, "limit", "", "most GPUs that it may hold in each pool, as a `number` (default no limit)")
	f.StringSliceVar(&request.pools, "pool", nil, "node `pools` in the order to try, each POOL or POOL=GPUS (default the default pool)")
	f.StringVar(&request.budget, "budget", "", "`percent` of the GPU time that it gets in each pool, or of its department's")
	f.StringVar(&request.department, "department", "", "department that it belongs to")
	f.StringSliceVar(&request.users, "member", nil, "`users` who get the role edit in its namespace")
	f.StringSliceVar(&request.groups, "group", nil, "`groups` whose users get that role too")
	f.BoolVar(&request.enforce, "enforce-scheduler", true, "keep its pods from using another scheduler")
	return cmd
}

// all returns the objects in the order in which they can be created.
func (o projectObjects) all() []*unstructured.Unstructured {
	all := []*unstructured.Unstructured{asManifest(o.project), asManifest(o.namespace)}
	if o.budget != nil {
		all = append(all, asManifest(o.budget))
	}
	if o.binding != nil {
		all = append(all, asManifest(o.binding))
	}
	return all
}

// asManifest leaves out the status, and an empty spec.
func asManifest(object runtime.Object) *unstructured.Unstructured {
	content, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(object) // these types all convert
	delete(content, "status")
	if spec, _, _ := unstructured.NestedMap(content, "spec"); len(spec) == 0 {
		delete(content, "spec")
	}
	return &unstructured.Unstructured{Object: content}
}

// printObjects writes a List as JSON, or else YAML documents.
func printObjects(cmd *cobra.Command, objects []*unstructured.Unstructured, format command.Format) error {
	out := cmd.OutOrStdout()
	if format == "json" {
		list := &unstructured.UnstructuredList{}
		list.SetGroupVersionKind(schema.GroupVersionKind{Version: "v1", Kind: "List"})
		for _, object := range objects {
			list.Items = append(list.Items, *object)
		}
		return format.Print(out, list, nil)
	}
	format = "yaml"
	for _, object := range objects {
		fmt.Fprintln(out, "---")
		if err := format.Print(out, object, nil); err != nil {
			return err
		}
	}
	return nil
}

// creator writes objects to a cluster, and names each unless it is quiet.
type creator struct {
	cmd    *cobra.Command
	client dynamic.Interface
	quiet  bool
}

func (c *creator) connect(cluster *command.Connection) error {
	config, err := cluster.Config()
	if err != nil {
		return err
	}
	config.Timeout, config.QPS, config.WarningHandler = requestTimeout, -1, rest.NoWarnings{}
	c.client, err = dynamic.NewForConfig(config)
	return err
}

func (c *creator) clientFor(object *unstructured.Unstructured) dynamic.ResourceInterface {
	resource, _ := meta.UnsafeGuessKindToResource(object.GroupVersionKind())
	return c.client.Resource(resource).Namespace(object.GetNamespace())
}

func shortName(object *unstructured.Unstructured) string {
	return strings.ToLower(object.GetKind()) + "/" + object.GetName()
}

// createProject makes every check that it can before its first write.
func (c *creator) createProject(ctx context.Context, o projectObjects) error {
	pools, err := c.check(ctx, o)
	if err != nil {
		return err
	}
	for _, object := range append(pools, o.all()...) {
		outcome := "created"
		_, err := c.clientFor(object).Create(ctx, object, metav1.CreateOptions{})
		// An earlier project of the same name leaves these behind.
		if kind := object.GetKind(); apierrors.IsAlreadyExists(err) && kind == "RoleBinding" {
			outcome = "replaced"
			_, err = c.clientFor(object).Update(ctx, object, metav1.UpdateOptions{})
		} else if apierrors.IsAlreadyExists(err) && (kind == "Namespace" || kind == "NodePool") {
			outcome, err = "exists already", nil
		}
		if err != nil {
			return fmt.Errorf("cannot create %s: %w", shortName(object), err)
		}
		if !c.quiet {
			fmt.Fprintln(c.cmd.OutOrStdout(), shortName(object), outcome)
		}
	}
	c.tellStatus(ctx, o.project.Name)
	return nil
}

// check returns a NodePool for each of the project's pools that is so far only a label on nodes.
func (c *creator) check(ctx context.Context, o projectObjects) (pools []*unstructured.Unstructured, err error) {
	fresh := []*unstructured.Unstructured{asManifest(o.project)}
	if o.budget != nil {
		fresh = append(fresh, asManifest(o.budget))
	}
	for _, object := range fresh {
		_, err := c.clientFor(object).Create(ctx, object, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		switch {
		case apierrors.IsAlreadyExists(err):
			return nil, fmt.Errorf("%s exists already; to change it, pipe the output of --dry-run to kubectl apply -f -", shortName(object))
		case apierrors.IsNotFound(err):
			return nil, fmt.Errorf("the cluster does not serve the kind %s; `allot serve --install` adds Allot's resources", object.GetKind())
		case err != nil:
			return nil, fmt.Errorf("cannot create %s: %w", shortName(object), err)
		}
	}
	if found, err := c.clientFor(asManifest(o.namespace)).Get(ctx, o.namespace.Name, metav1.GetOptions{}); err == nil {
		if holder := found.GetLabels()[api.NamespaceProjectLabel]; holder != "" && holder != o.project.Name {
			return nil, fmt.Errorf("namespace %q belongs to project %q", o.namespace.Name, holder)
		}
	}
	if department := o.project.Spec.Parent; department != "" {
		departments, err := c.names(ctx, resources.Departments)
		if err != nil {
			return nil, err
		}
		if !slices.Contains(departments, department) {
			return nil, notFound("department", department, departments)
		}
	}
	return c.missingPools(ctx, o.project.Spec.DefaultNodePools)
}

func (c *creator) missingPools(ctx context.Context, wanted []string) (pools []*unstructured.Unstructured, err error) {
	known, err := c.names(ctx, resources.NodePools)
	if err != nil {
		return nil, err
	}
	known = append(known, api.DefaultNodePool)
	for _, name := range wanted {
		if slices.Contains(known, name) {
			continue
		}
		nodes, err := c.client.Resource(schema.GroupVersionResource{Version: "v1", Resource: "nodes"}).
			List(ctx, metav1.ListOptions{LabelSelector: api.NodePoolLabel + "=" + name, Limit: 1})
		if err != nil {
			return nil, fmt.Errorf("cannot list nodes: %w", err)
		}
		if len(nodes.Items) == 0 {
			return nil, notFound("node pool", name, known)
		}
		pools = append(pools, asManifest(&resources.NodePool{
			TypeMeta: typeOf(resources.GroupVersion, "NodePool"), ObjectMeta: metav1.ObjectMeta{Name: name},
			Spec: resources.NodePoolSpec{LabelKey: api.NodePoolLabel, LabelValue: name},
		}))
	}
	return pools, nil
}

func (c *creator) names(ctx context.Context, resource schema.GroupVersionResource) (names []string, err error) {
	list, err := c.client.Resource(resource).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, fmt.Errorf("cannot list %s: %w", resource.Resource, err)
	}
	for _, item := range list.Items {
		names = append(names, item.GetName())
	}
	return names, nil
}

// tellStatus waits until the project is ready, and passes on what Allot finds amiss with it.
func (c *creator) tellStatus(ctx context.Context, name string) {
	var phase, message string
	_ = wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, statusPatience, true, func(ctx context.Context) (bool, error) {
		if project, err := c.client.Resource(resources.Projects).Get(ctx, name, metav1.GetOptions{}); err == nil {
			phase, _, _ = unstructured.NestedString(project.Object, "status", "phase")
			message, _, _ = unstructured.NestedString(project.Object, "status", "message")
		}
		return phase == string(resources.Ready), nil
	})
	if phase == "" {
		message = "it has no queues yet; is Allot running?"
	}
	if message != "" {
		fmt.Fprintf(c.cmd.ErrOrStderr(), "warning: project/%s: %s\n", name, inert.Line(message))
	}
}
