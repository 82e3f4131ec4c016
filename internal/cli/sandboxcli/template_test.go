package sandboxcli

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"io"
	"io/fs"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/google/go-containerregistry/pkg/v1/random"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"allot.sh/allot/internal/sandbox/sandboxtest"
)

const registryPassword = "open-sesame"

// privateRegistries returns the hosts of three registries with the image agent:1. One checks passwords itself, one has
// a token service, and one names the token service of another host, which counts the logins that reach it.
func privateRegistries(t *testing.T, strayed *atomic.Int64) []string {
	images := registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	serve := func(handler http.HandlerFunc) string {
		server := httptest.NewServer(handler)
		t.Cleanup(server.Close)
		return server.Listener.Addr().String()
	}
	image, _ := random.Image(100, 2)
	tag, _ := name.NewTag(serve(images.ServeHTTP) + "/agent:1")
	if err := remote.Write(tag, image); err != nil {
		t.Fatal(err)
	}
	guarded := func(challenge string) string {
		return serve(func(w http.ResponseWriter, r *http.Request) {
			_, password, _ := r.BasicAuth()
			switch {
			case r.URL.Path == "/token" && password == registryPassword:
				fmt.Fprint(w, `{"token":"granted"}`)
			case password == registryPassword || r.Header.Get("Authorization") == "Bearer granted":
				images.ServeHTTP(w, r)
			default:
				w.Header().Set("WWW-Authenticate", strings.ReplaceAll(challenge, "SELF", r.Host))
				http.Error(w, "not with <"+password+">", http.StatusUnauthorized)
			}
		})
	}
	other := serve(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "" {
			strayed.Add(1)
		}
		w.WriteHeader(http.StatusUnauthorized)
	})
	return []string{
		guarded(`Basic realm="private"`), guarded(`Bearer realm="http://SELF/token"`),
		guarded(`Bearer realm="http://` + strings.Replace(other, "127.0.0.1", "localhost", 1) + `/token"`),
	}
}

func TestTemplatesFromPrivateRegistries(t *testing.T) {
	var strayed atomic.Int64
	hosts := privateRegistries(t, &strayed)
	r := sandboxtest.Start(t, sandboxtest.Options{Registries: hosts})
	r.Worker("one", "", 16)
	t.Setenv("ALLOT_SANDBOX_URL", r.Ada.URL)
	t.Setenv("ALLOT_SANDBOX_TOKEN", r.Ada.Token)
	t.Setenv("DOCKER_CONFIG", t.TempDir())
	t.Chdir(t.TempDir())
	r.Must(os.Mkdir("root", 0o755))
	r.Must(os.WriteFile("junk.tar", []byte("junk"), 0o644))
	hostNames := strings.NewReplacer("BASIC", hosts[0]+"/agent:1", "BEARER", hosts[1]+"/agent:1", "ASTRAY", hosts[2]+"/agent:1")
	encoded := func(password string) string { return base64.StdEncoding.EncodeToString([]byte("ada:" + password)) }
	for _, step := range []struct{ password, template, want string }{
		{"", "{name: a, image: BASIC}", "run `docker login`"},
		{"mistyped", "{name: a, image: BASIC}", "not with <REDACTED>"},
		{registryPassword, "{name: a, image: BASIC}", "a created"},
		{registryPassword, "{name: b, image: BEARER}", "b created"},
		{"", "{name: c, image: BEARER}", "without credentials for " + hosts[1]}, // nothing is remembered
		{registryPassword, "{name: c, image: ASTRAY}", "not to http://localhost"},
		{registryPassword, "{name: c, root: root, containers: [{name: db, image: BEARER}, {name: tool, root: root}]}", "c created"},
		{registryPassword, "{name: d, image: BASIC, containers: [{name: db, root: junk.tar}]}", "the container db: cannot read the root files"},
		{"", "{name: d, root: root, containers: [{name: db}]}", "the container db: give either image or root"},
		{"", "{name: d, root: root, containers: [{name: db, root: root, limits: {gpus: 1}}]}", `unknown field "gpus"`},
	} {
		var logins []string
		for _, host := range hosts {
			if step.password != "" {
				logins = append(logins, fmt.Sprintf(`%q: {"auth": %q}`, host, encoded(step.password)))
			}
		}
		r.Must(os.WriteFile(os.Getenv("DOCKER_CONFIG")+"/config.json", []byte(`{"auths": {`+strings.Join(logins, ",")+`}}`), 0o600))
		var output strings.Builder
		run(t.Context(), strings.Fields("template create -f -"), strings.NewReader(hostNames.Replace(step.template)), &output, &output)
		if !strings.Contains(output.String(), step.want) {
			t.Errorf("%s gives %q, want %q", step.template, &output, step.want)
		}
	}
	var shown bytes.Buffer
	run(t.Context(), strings.Fields("template get -o json"), nil, &shown, &shown)
	kept := shown.Bytes()
	r.Must(filepath.WalkDir(r.Dir, func(path string, _ fs.DirEntry, _ error) error {
		content, _ := os.ReadFile(path) // nothing for a folder, or a file that has just gone
		kept = append(kept, content...)
		return nil
	}))
	leaked := bytes.Contains(kept, []byte(registryPassword)) || bytes.Contains(kept, []byte(encoded(registryPassword)))
	if leaked || strayed.Load() > 0 || strings.Count(shown.String(), "/agent@sha256:") != 3 {
		t.Errorf("the password is kept: %v. It went astray %d times. The templates are %s", leaked, strayed.Load(), &shown)
	}
}
