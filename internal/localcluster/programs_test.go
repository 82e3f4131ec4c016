package localcluster

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
)

// bareMachine has no Kubernetes programs, an empty cache, and a stand-in for
// the makers' download sites.
type bareMachine struct {
	finder
	path      string            // the only folder on PATH
	published map[string]string // by URL path
	requests  atomic.Int32
}

func newBareMachine(t *testing.T) *bareMachine {
	t.Helper()
	m := &bareMachine{path: t.TempDir(), published: map[string]string{}}
	t.Setenv("PATH", m.path)
	t.Setenv("HOME", t.TempDir())
	t.Setenv("XDG_CACHE_HOME", "")
	t.Setenv(assetsVariable, "")

	for _, name := range []string{apiServer, controllerManager, kubectl} {
		url := "/k8s/" + kubernetesRelease + "/bin/linux/arm64/" + name
		m.published[url] = "released " + name
		m.published[url+".sha256"] = fmt.Sprintf("%x", sha256.Sum256([]byte(m.published[url])))
	}
	folder, archive := "/etcd/"+etcdRelease+"/", "etcd-"+etcdRelease+"-linux-arm64.tar.gz"
	content := tarball(t, "etcdctl", etcd)
	m.published[folder+archive] = string(content)
	m.published[folder+"SHA256SUMS"] = fmt.Sprintf("00  another.zip\n%x  %s\n", sha256.Sum256(content), archive)

	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		m.requests.Add(1)
		content, ok := m.published[r.URL.Path]
		if !ok {
			w.WriteHeader(http.StatusNotFound)
		}
		_, _ = w.Write([]byte(content))
	}))
	t.Cleanup(server.Close)
	m.finder = finder{
		log:      slog.New(slog.DiscardHandler),
		releases: releases{kubernetesURL: server.URL + "/k8s", etcdURL: server.URL + "/etcd", os: "linux", arch: "arm64"},
	}
	return m
}

func TestFindPrefersAssetsThenPathThenDownloads(t *testing.T) {
	m := newBareMachine(t)
	assets := t.TempDir()
	t.Setenv(assetsVariable, assets)
	writeProgram(t, assets, apiServer, "in assets")
	writeProgram(t, m.path, apiServer, saying(apiServer, "1.34.0"))
	writeProgram(t, m.path, kubectl, saying(kubectl, "1.34.0"))
	m.wantPrograms(t, map[string]string{apiServer: "in assets", kubectl: saying(kubectl, "1.34.0")})
	if n := m.requests.Load(); n != 0 {
		t.Errorf("%d requests were made with nothing missing", n)
	}
	m.wantPrograms(t, map[string]string{apiServer: "in assets", controllerManager: "released " + controllerManager})
}

// saying returns a program that tells its version as the real one of that name does, and only if asked as that one is.
func saying(name, version string) string {
	question, answer := "--version", "Kubernetes v"+version
	switch name {
	case etcd:
		answer = "etcd Version: " + version + "\nGit SHA: a061450\nGo Version: go1.24.7"
	case kubectl:
		question, answer = "version --client", "Client Version: v"+version+"-dispatcher\nKustomize Version: v5.5.0"
	case helm:
		question, answer = "version --short", "v"+version+"+g3e5ed4b"
	}
	return fmt.Sprintf("#!/bin/sh\n[ \"$*\" = '%s' ] && echo '%s'\n", question, answer)
}

func TestFindTakesTheFirstOnPathWhoseVersionWillDo(t *testing.T) {
	for _, c := range []struct{ name, tooOld, oldest string }{
		{etcd, "3.3.27", "3.4.0"},
		{apiServer, "1.33.9", "1.34.0"},
		{controllerManager, "1.33.9", "1.34.0"},
		{kubeScheduler, "1.33.9", "1.34.0"},
		{kubeletProgram, "1.9.0", "1.34.0"},
		{kubectl, "1.32.4", "1.34.0"},
		{helm, "3.19.0", "4.0.0"},
	} {
		t.Run(c.name, func(t *testing.T) {
			m := newBareMachine(t)
			var folders []string
			for _, program := range []string{
				saying(c.name, c.tooOld), "#!/bin/sh\nexit 1\n", "#!/bin/sh\necho unknown\n", saying(c.name, c.oldest), saying(c.name, "9.0.0"),
			} {
				folder := t.TempDir()
				writeProgram(t, folder, c.name, program)
				folders = append(folders, folder)
			}
			t.Setenv("PATH", strings.Join(folders, ":"))
			m.wantPrograms(t, map[string]string{c.name: saying(c.name, c.oldest)})
		})
	}
}

func TestFindGetsWhatIsTooOldOnPath(t *testing.T) {
	m := newBareMachine(t)
	writeProgram(t, m.path, kubectl, saying(kubectl, "1.32.4"))
	writeProgram(t, m.path, apiServer, saying(apiServer, "1.33.1"))
	m.releases.os = "darwin"
	m.wantError(t, m.path+"/kube-apiserver is version 1.33.1, and 1.34 or later is needed, and getting it failed")
	m.releases.os = "linux"
	m.wantPrograms(t, map[string]string{kubectl: "released kubectl", apiServer: "released " + apiServer})

	_, err := m.find(t.Context(), kubeScheduler)
	if err == nil || !strings.HasSuffix(err.Error(), "/bin has none") {
		t.Errorf("a program that the downloads leave out gave the error %v", err)
	}
}

func TestFindPrefersTheEtcdThatWasBuilt(t *testing.T) {
	m := newBareMachine(t)
	writeProgram(t, m.path, etcd, saying(etcd, "3.4.16"))
	root, err := cacheFolder()
	if err != nil {
		t.Fatal(err)
	}
	built := filepath.Join(root, builtFolder)
	if err := os.MkdirAll(built, 0o750); err != nil {
		t.Fatal(err)
	}
	writeProgram(t, built, etcd, saying(etcd, "3.6.5"))
	m.wantPrograms(t, map[string]string{etcd: saying(etcd, "3.6.5")})
}

func TestAnOldEtcdGetsAWarning(t *testing.T) {
	for version, wantWarning := range map[string]bool{"3.4.16": true, "3.5.12": true, "3.5.13": false, "3.6.5": false} {
		dir := t.TempDir()
		writeProgram(t, dir, etcd, saying(etcd, version))
		var log strings.Builder
		warnOfOldEtcd(t.Context(), slog.New(slog.NewTextHandler(&log, nil)), filepath.Join(dir, etcd))
		if strings.Contains(log.String(), "make etcd") != wantWarning {
			t.Errorf("etcd %s logged %q; want a warning: %v", version, log.String(), wantWarning)
		}
	}
}

func TestManyFindersDownloadOnce(t *testing.T) {
	m := newBareMachine(t)
	var finders sync.WaitGroup
	for range 4 {
		finders.Go(func() { m.wantPrograms(t, map[string]string{etcd: "released etcd", kubectl: "released kubectl"}) })
	}
	finders.Wait()
	if n := int(m.requests.Load()); n != len(m.published) {
		t.Errorf("%d requests were made for %d files", n, len(m.published))
	}
}

func TestFindUsesCondaBeforeDownloading(t *testing.T) {
	m := newBareMachine(t)
	writeProgram(t, m.path, "micromamba", "#!/bin/sh\nexit 1\n")
	writeProgram(t, m.path, "conda", `#!/bin/sh
PATH=/usr/bin:/bin
while [ "$1" != --prefix ]; do shift; done
mkdir -p "$2/bin" && cd "$2/bin" || exit
for name in etcd kube-apiserver kube-controller-manager kubectl; do printf 'from conda' >$name; chmod +x $name; done
`)
	m.wantPrograms(t, map[string]string{etcd: "from conda", apiServer: "from conda"})
}

func TestFindDownloadsWhenCondaFails(t *testing.T) {
	m := newBareMachine(t)
	writeProgram(t, m.path, "mamba", "#!/bin/sh\nexit 1\n")
	m.wantPrograms(t, map[string]string{etcd: "released etcd"})
}

func TestFindRecoversFromABadDownload(t *testing.T) {
	m := newBareMachine(t)
	url := "/k8s/" + kubernetesRelease + "/bin/linux/arm64/kubectl"
	good := m.published[url]
	m.published[url] = "damaged"
	m.wantError(t, url+" does not match its checksum")
	delete(m.published, url)
	m.wantError(t, url+": 404 Not Found")
	m.published[url] = good
	m.wantPrograms(t, map[string]string{kubectl: good})
}

func TestFindSaysWhatToDo(t *testing.T) {
	m := newBareMachine(t)
	m.releases.os = "darwin"
	m.wantError(t, "there is no official kube-apiserver for darwin")
	t.Setenv(assetsVariable, filepath.Join(m.path, "missing"))
	m.wantError(t, "missing, which is not a folder")
}

func (m *bareMachine) wantPrograms(t *testing.T, contents map[string]string) {
	t.Helper()
	for name, want := range contents {
		paths, err := m.find(t.Context(), name)
		got, _ := os.ReadFile(paths[name])
		if err != nil || string(got) != want || !isProgram(paths[name]) {
			t.Errorf("%s is %q at %q, with error %v; want the program %q", name, got, paths[name], err, want)
		}
	}
}

func (m *bareMachine) wantError(t *testing.T, part string) {
	t.Helper()
	if _, err := m.find(t.Context(), apiServer); err == nil || !strings.Contains(err.Error(), part) {
		t.Errorf("got error %v, want one with %q", err, part)
	}
}

func writeProgram(t *testing.T, dir, name, content string) {
	t.Helper()
	if err := saveProgram(filepath.Join(dir, name), strings.NewReader(content)); err != nil {
		t.Fatal(err)
	}
}

func tarball(t *testing.T, names ...string) []byte {
	t.Helper()
	var archive bytes.Buffer
	zipper := gzip.NewWriter(&archive)
	files := tar.NewWriter(zipper)
	for _, name := range names {
		content := []byte("released " + name)
		headerErr := files.WriteHeader(&tar.Header{Name: "folder/" + name, Size: int64(len(content))})
		if _, err := files.Write(content); err != nil {
			t.Fatal(headerErr, err)
		}
	}
	if err := errors.Join(files.Close(), zipper.Close()); err != nil {
		t.Fatal(err)
	}
	return archive.Bytes()
}
