package command

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// Connection finds a cluster as kubectl does: by flags, KUBECONFIG, ~/.kube/config or the pod's service account.
type Connection struct {
	kubeconfig, context string
}

// AddFlags adds --kubeconfig and --context.
func (c *Connection) AddFlags(cmd *cobra.Command) {
	cmd.Flags().StringVar(&c.kubeconfig, "kubeconfig", "", "path of the kubeconfig file")
	cmd.Flags().StringVar(&c.context, "context", "", "kubeconfig context to use")
}

// Loader returns the kubeconfig that the flags choose.
func (c *Connection) Loader() clientcmd.ClientConfig {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath, rules.WarnIfAllMissing = c.kubeconfig, false
	return clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{CurrentContext: c.context})
}

// Config returns the way to reach the cluster.
func (c *Connection) Config() (*rest.Config, error) {
	config, err := c.Loader().ClientConfig()
	switch {
	case clientcmd.IsEmptyConfig(err):
		return nil, errors.New("no cluster is configured: set KUBECONFIG or --kubeconfig, or start one with `allot up`")
	case err != nil:
		return nil, fmt.Errorf("cannot read the kubeconfig: %w", err)
	}
	return config, nil
}
