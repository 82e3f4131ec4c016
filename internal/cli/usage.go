package cli

import "github.com/spf13/cobra"

func newUsageCommand() *cobra.Command { return &cobra.Command{Use: "usage", Hidden: true} }
