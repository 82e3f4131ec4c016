//go:build node && linux

package service_test

import (
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"allot.sh/allot/internal/sandbox"
	"allot.sh/allot/internal/sandbox/records"
	"allot.sh/allot/internal/sandbox/sandboxtest"
	"allot.sh/allot/internal/sandbox/snapshot"
)

// daemon runs a script as a user, in a folder of its own, until the test ends. The ports are fixed, since the network is the tests' own.
func daemon(t *testing.T, user uint32, script string, ready func() bool) {
	r := sandboxtest.Rig{T: t}
	dir, err := os.MkdirTemp("/tmp", "daemon") //nolint:usetesting // another user must reach it
	r.Must(err)
	r.Must(os.Chown(dir, int(user), int(user)))
	log, err := os.Create(filepath.Join(dir, "log"))
	r.Must(err)
	cmd := exec.CommandContext(t.Context(), "sh", "-c", script)
	cmd.Dir, cmd.Stdout, cmd.Stderr = dir, log, log
	// As the first process of its namespace, it takes its children with it.
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWPID, Credential: &syscall.Credential{Uid: user, Gid: user}}
	r.Must(cmd.Start())
	t.Cleanup(func() {
		if _ = cmd.Wait(); t.Failed() {
			said, _ := os.ReadFile(log.Name())
			t.Logf("%s", said[max(0, len(said)-2000):])
		}
		_, _ = log.Close(), os.RemoveAll(dir)
	})
	r.Until(script+" serves", ready)
}

func startPostgreSQL(t *testing.T) string {
	const url = "postgres://allot@127.0.0.1:5432/postgres"
	debian, _ := filepath.Glob("/usr/lib/postgresql/*/bin")
	daemon(t, 65534, "PATH="+strings.Join(append(debian, "$PATH"), ":")+
		"; initdb -N -A trust -U allot data && exec postgres -D data -k . -c fsync=off -c dynamic_shared_memory_type=mmap", func() bool {
		db, err := records.Open(t.Context(), url)
		if err == nil {
			db.Close()
		}
		return err == nil
	})
	return url
}

func startS3(t *testing.T) string {
	const endpoint = "http://127.0.0.1:8333"
	for name, value := range map[string]string{"AWS_EC2_METADATA_DISABLED": "true", "AWS_ACCESS_KEY_ID": "allot", "AWS_SECRET_ACCESS_KEY": "not-a-secret"} {
		t.Setenv(name, value)
	}
	// It makes a bucket when an administrator first writes to it.
	daemon(t, 0, "exec weed server -dir=. -ip=127.0.0.1 -s3 -master.telemetry=false -master.volumeSizeLimitMB=64 -volume.max=50 -volume.minFreeSpace=0", func() bool {
		request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, endpoint, nil)
		response, err := http.DefaultClient.Do(request)
		return err == nil && response.Body.Close() == nil
	})
	return "s3://snapshots/allot?endpoint=" + endpoint
}

// Two gateways share PostgreSQL, and their workers share S3.
func TestSharedRecordsAndStore(t *testing.T) {
	r := start(t, sandboxtest.Options{Records: startPostgreSQL(t), Store: startS3(t)})
	twin := rig{r.Twin()}
	first := r.worker("one", 1, "")
	r.define(agent("agent"))
	twin.worker("two", 1, "")
	r.Create("agent", "a")
	for n := 1; n <= 3; n++ {
		[]rig{r, twin}[n%2].count("a", n)
		twin.Suspend("a", sandbox.Stored)
	}
	r.count("a", 4)
	r.Must(first.stop())
	twin.Suspend("a", sandbox.Stored)

	inUse, err := r.DB.Snapshots(t.Context())
	r.Must(err)
	if deleted, err := (&snapshot.Collector{Store: r.Snapshots}).Collect(t.Context(), inUse, time.Now()); err != nil || deleted < 3 {
		t.Fatalf("%d objects of three old snapshots were collected: %v", deleted, err)
	}
	r.count("a", 5)
	r.Must(r.Ada.Delete(t.Context(), "a"))
	r.CheckClaims()
}
