package localcluster_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"allot.sh/allot/internal/localcluster"
	"allot.sh/allot/internal/localcluster/clustertest"
)

func TestProgramsEndWithAKilledOwner(t *testing.T) {
	clustertest.SkipIfQuick(t)
	const ownerVariable = "ALLOT_TEST_OWN_A_CLUSTER"
	if os.Getenv(ownerVariable) != "" {
		cluster, err := localcluster.Start(t.Context(), localcluster.Options{})
		must(t, err)
		defer cluster.Stop()
		fmt.Println(cluster.Kubeconfig)
		_, _ = io.Copy(io.Discard, os.Stdin) // until killed
		return
	}

	temp := useOwnTempDir(t)
	owner := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	owner.Env = append(owner.Environ(), ownerVariable+"=1")
	_, err := owner.StdinPipe()
	must(t, err)
	output, err := owner.StdoutPipe()
	must(t, err)
	must(t, owner.Start())
	line, err := bufio.NewReader(output).ReadString('\n')
	must(t, err)
	if pids := programsIn(temp); len(pids) != 2 {
		t.Fatalf("the owner printed %q and runs %v, want two programs", line, pids)
	}

	must(t, owner.Process.Kill())
	_ = owner.Wait()
	clustertest.Eventually(t, func() error {
		if pids := programsIn(temp); len(pids) > 0 {
			return fmt.Errorf("%v outlived their owner", pids)
		}
		return nil
	})

	// Any later start, even one that is called off, clears the folder away.
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := localcluster.Start(ctx, localcluster.Options{}); err == nil {
		t.Fatal("a start that was called off succeeded")
	}
	wantNothingLeft(t, temp)
}

func TestFailureHalfWayLeavesNothing(t *testing.T) {
	clustertest.SkipIfQuick(t)
	temp := useOwnTempDir(t)
	twins := append(localcluster.Racks(1), localcluster.Racks(1)...)
	_, err := localcluster.Start(t.Context(), localcluster.Options{Nodes: twins})
	if err == nil || !strings.Contains(err.Error(), "already exists") {
		t.Errorf("got error %v, want one about the second node", err)
	}
	wantNothingLeft(t, temp)
}

func TestClusterEndsWithAnyOfItsPrograms(t *testing.T) {
	temp := useOwnTempDir(t)
	cluster := clustertest.Start(t, localcluster.Options{})
	must(t, syscall.Kill(programsIn(temp)[0], syscall.SIGKILL))
	if err := cluster.Wait(t.Context()); err == nil || !strings.Contains(err.Error(), "signal: killed") {
		t.Errorf("got error %v, want one about the killed program", err)
	}
	cluster.Stop()
	wantNothingLeft(t, temp)
}

// useOwnTempDir separates this test's clusters from those of other tests.
func useOwnTempDir(t *testing.T) string {
	t.Helper()
	temp, err := filepath.EvalSymlinks(t.TempDir())
	must(t, err)
	t.Setenv("TMPDIR", temp)
	return temp
}

// programsIn lists the processes that run in a folder below dir.
func programsIn(dir string) []int {
	var pids []int
	links, _ := filepath.Glob("/proc/[0-9]*/cwd")
	for _, link := range links {
		if cwd, _ := os.Readlink(link); strings.HasPrefix(cwd, dir+"/") {
			pid, _ := strconv.Atoi(filepath.Base(filepath.Dir(link)))
			pids = append(pids, pid)
		}
	}
	return pids
}

func wantNothingLeft(t *testing.T, dir string) {
	t.Helper()
	files, err := os.ReadDir(dir)
	must(t, err)
	if pids := programsIn(dir); len(pids) > 0 || len(files) > 0 {
		t.Errorf("left behind: processes %v and files %v", pids, files)
	}
}
