package cli

import "github.com/spf13/cobra"

func newAgentCommand() *cobra.Command { return &cobra.Command{Use: "agent", Hidden: true} }
