package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"

	"k8s.io/client-go/rest"
)

// Interceptor stands between Allot and the API server. It answers a request itself, or hands it on.
type Interceptor func(request *http.Request, next http.RoundTripper) (*http.Response, error)

// Intercept returns a copy of a config whose requests go through an interceptor.
func Intercept(config *rest.Config, intercept Interceptor) *rest.Config {
	config = rest.CopyConfig(config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return intercepted{intercept, next} })
	return config
}

type intercepted struct {
	intercept Interceptor
	next      http.RoundTripper
}

func (i intercepted) RoundTrip(request *http.Request) (*http.Response, error) {
	return i.intercept(request, i.next)
}

// Refusal returns an answer with which the API server could refuse a request.
func Refusal(code int, message string) *http.Response {
	response := httptest.NewRecorder()
	response.Header().Set("Content-Type", "application/json")
	response.WriteHeader(code)
	fmt.Fprintf(response, `{"apiVersion":"v1","kind":"Status","status":"Failure","reason":%q,"code":%d,"message":%q}`,
		strings.ReplaceAll(http.StatusText(code), " ", ""), code, message)
	return response.Result()
}
