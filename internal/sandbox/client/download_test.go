package client_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"allot.sh/allot/internal/sandbox/client"
)

func TestADownloadCarriesOn(t *testing.T) {
	const text = "0123456789"
	read := func(cutAt int, laterVersion string) (string, error) {
		var calls atomic.Int32
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if calls.Add(1) > 1 {
				w.Header().Set("Etag", laterVersion)
				http.ServeContent(w, r, "", time.Time{}, strings.NewReader(text))
				return
			}
			w.Header().Set("Etag", `"first"`)
			_, _ = io.WriteString(w, text[:cutAt])
			_ = http.NewResponseController(w).Flush()
			panic(http.ErrAbortHandler)
		}))
		defer server.Close()
		var got strings.Builder
		err := client.NewGuest(server.URL, server.Client().Transport).ReadFile(t.Context(), "/file", &got)
		return got.String(), err
	}
	for _, cutAt := range []int{0, 4, len(text)} {
		if got, err := read(cutAt, `"first"`); got != text || err != nil {
			t.Errorf("after a cut at %d, got %q: %v", cutAt, got, err)
		}
	}
	if got, err := read(4, `"second"`); got != text[:4] || err == nil || !strings.Contains(err.Error(), "changed") {
		t.Errorf("of a file that changed, got %q: %v", got, err)
	}
}
