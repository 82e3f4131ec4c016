// Command allot is a GPU scheduler for Kubernetes and the tools around it.
package main

import (
	"os"

	"allot.sh/allot/internal/cli"
)

func main() {
	os.Exit(cli.Main(os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}
