package e2b

import (
	"maps"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"allot.sh/allot/internal/sandbox"
	"allot.sh/allot/internal/sandbox/fault"
)

// Whatever metadata a sandbox can have, a filter for it arrives as the client meant it.
func FuzzMetadataFilter(f *testing.F) {
	f.Add("a b", "50% + 1&c=d;é")
	f.Fuzz(func(t *testing.T, name, value string) {
		want := map[string]string{name: value}
		got, err := readMetadata(url.Values{url.PathEscape(name): {url.PathEscape(value)}}.Encode())
		if valid := sandbox.CheckMetadata(want) == nil; valid != (err == nil) || valid && !maps.Equal(got, want) {
			t.Errorf("%q arrives as %q: %v", want, got, err)
		}
	})
}

func FuzzRequests(f *testing.F) {
	f.Add("3000-"+strings.Repeat("a", 29)+".localhost:8470", "limit=2&order=asc&state=paused&startedAfter=2030-01-31T12:00:00Z")
	f.Add("10-0-0-1.pod", "path=/a&username=b&signature=v1_c&signature_expiration=99999999999")
	f.Fuzz(func(t *testing.T, host, query string) {
		r := &http.Request{Method: http.MethodGet, Host: host, URL: &url.URL{Path: "/files", RawQuery: query}}
		if id, _ := target(r); id != "" && !idPattern.MatchString(id) {
			t.Errorf("the host gives the id %q", id)
		}
		if s := readSignature(r); s != nil && s.isBy("a token that nobody knows") {
			t.Error("the signature is taken for good")
		}
		filter, err := readFilter(r.URL.Query())
		if err != nil && fault.CodeOf(err) != fault.Invalid || err == nil && (filter.Limit < 1 || filter.Limit > maxPage) {
			t.Errorf("got %+v: %v", filter, err)
		}
	})
}
