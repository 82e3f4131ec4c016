//go:build node && linux

package service_test

import (
	"cmp"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"k8s.io/apimachinery/pkg/api/resource"

	"allot.sh/allot/internal/sandbox/rootfs"
	"allot.sh/allot/internal/sandbox/sandboxtest"
)

// e2bVariable names a folder in which npm has installed tools/e2b.
const e2bVariable = "ALLOT_TEST_E2B"

// e2bRoot fills a folder with /agent, this machine's bash and a few of its tools, and two users.
const e2bRoot = `set -e
mkdir -p bin etc home/ada root tmp
cp "$` + programsVariable + `/root/agent" .
printf '%s\n' root:x:0:0::/root:/bin/bash ada:x:1000:1000::/home/ada:/bin/bash >etc/passwd
for tool in bash cat ln rm seq sleep stty; do
	cp "$(type -P $tool)" bin/
	for library in $(ldd bin/$tool | grep -o '/[^ ]*'); do install -D "$library" "./$library"; done
done`

// E2B's own client runs testdata/e2b.mjs. The tests' network has nothing but loopback, so it can reach only the gateway.
func TestE2BClient(t *testing.T) {
	installed := os.Getenv(e2bVariable)
	if installed == "" && os.Getenv("CI") == "" {
		t.Skip("it needs E2B's client, which make test-node installs")
	}
	r := start(t, sandboxtest.Options{})
	r.worker("one", 8, "")

	fill := exec.CommandContext(t.Context(), "bash", "-c", e2bRoot)
	fill.Dir, fill.Stderr = t.TempDir(), t.Output()
	r.Must(cmp.Or(os.Chmod(fill.Dir, 0o755), fill.Run()))
	base := sandboxtest.Template("base")
	base.Command, base.Limits.Memory = []string{"/bin/bash", "-c", "echo $$ >/command.pid; exec /agent serve 8080"}, resource.MustParse("256Mi")
	_, err := r.Ada.CreateTemplate(t.Context(), base, func(w io.Writer) error { return rootfs.Write(w, fill.Dir) })
	r.Must(err)

	node := exec.CommandContext(t.Context(), "node", "--test-reporter=spec", "e2b.mjs", r.Bob.Token)
	node.Dir, node.Stdout, node.Stderr = t.TempDir(), t.Output(), t.Output()
	node.Env = []string{"E2B_API_URL=" + r.Ada.URL, "E2B_SANDBOX_URL=" + r.Ada.URL, "E2B_DOMAIN=localhost", "E2B_API_KEY=" + r.Ada.Token}
	script, err := os.ReadFile("testdata/e2b.mjs")
	r.Must(cmp.Or(err, os.WriteFile(filepath.Join(node.Dir, "e2b.mjs"), script, 0o644),
		os.Symlink(filepath.Join(installed, "node_modules"), filepath.Join(node.Dir, "node_modules"))))
	r.Must(node.Run())
}
