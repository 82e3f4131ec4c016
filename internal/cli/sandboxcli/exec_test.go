package sandboxcli

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"allot.sh/allot/internal/sandbox/fault"
	"allot.sh/allot/internal/sandbox/guest"
)

// The first release's guest knows only these calls, and refuses any other field.
func TestCommandsOnAnOldGuest(t *testing.T) {
	mux := http.NewServeMux()
	mux.Handle("POST /v1/sandboxes/a/exec", fault.Handler(func(w http.ResponseWriter, r *http.Request) error {
		var e struct {
			guest.Process
			Stdin []byte `json:"stdin"`
		}
		if err := fault.ReadJSON(r.Body, 1<<20, &e); err != nil {
			return err
		}
		_ = json.NewEncoder(w).Encode(guest.Event{Stdout: append([]byte("got "), e.Stdin...)})
		return json.NewEncoder(w).Encode(guest.Event{ExitCode: new(0)})
	}))
	mux.HandleFunc("GET /v1/sandboxes/a/files", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "content") })
	mux.HandleFunc("PUT /v1/sandboxes/a/files", func(_ http.ResponseWriter, r *http.Request) {
		if text, _ := io.ReadAll(r.Body); string(text) != "content" || r.FormValue("path") != "/work/copy" || r.FormValue("executable") != "false" {
			t.Errorf("%s is sent %q", r.URL, text)
		}
	})
	mux.Handle("/", fault.Handler(func(http.ResponseWriter, *http.Request) error { return fault.Unimplemented.Errorf("restart it") }))
	server := httptest.NewServer(mux)
	defer server.Close()
	t.Setenv("ALLOT_SANDBOX_URL", server.URL)
	t.Setenv("ALLOT_SANDBOX_TOKEN", "token")
	t.Chdir(t.TempDir())
	for _, step := range []struct{ args, want string }{
		{"exec a -- cat", "got"},
		{"exec -i a -- cat", "got input"},
		{"exec -it a -- cat", "allot: the sandbox's guest is too old for this: `allot sandbox restart NAME` boots it afresh, with its files"},
		{"cp a:/file copy", ""},
		{"cp copy a:/work/", ""},
		{"cp . a:/work", "allot: restart it"},
	} {
		var output strings.Builder
		run(t.Context(), strings.Fields(step.args), strings.NewReader("input"), &output, &output)
		if got := strings.TrimSpace(output.String()); got != step.want {
			t.Errorf("%s gives %q, want %q", step.args, got, step.want)
		}
	}
	if text, err := os.ReadFile("copy"); string(text) != "content" {
		t.Errorf("the copy is %q: %v", text, err)
	}
}
