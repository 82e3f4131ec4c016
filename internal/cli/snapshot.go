package cli

import "github.com/spf13/cobra"

func newSnapshotCommand() *cobra.Command { return &cobra.Command{Use: "snapshot", Hidden: true} }
