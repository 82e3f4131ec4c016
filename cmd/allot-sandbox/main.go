// Command allot-sandbox is the sandbox service and its client. `allot sandbox` runs it.
package main

import (
	"os"

	"allot.sh/allot/internal/cli/sandboxcli"
)

func main() {
	os.Exit(sandboxcli.Main(os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}
