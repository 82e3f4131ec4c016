// Package fault has errors that keep their kind across HTTP, from the guest to the client.
package fault

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"syscall"
)

// Code is the kind of an Error.
type Code string

// The codes that clients see.
const (
	Invalid         Code = "invalid"
	Unauthenticated Code = "unauthenticated"
	NotFound        Code = "not-found"
	Conflict        Code = "conflict"
	Full            Code = "full" // no worker has room now
	Unavailable     Code = "unavailable"
	Unreachable     Code = "unreachable" // the sandbox is awake and does not answer
	Damaged         Code = "damaged"
	DiskFull        Code = "disk-full"
	Internal        Code = "internal"
	Lost            Code = "lost"         // the sandbox has had a loss, so this one call was not carried out
	LoginNeeded     Code = "login-needed" // a registry wants credentials that the request did not give
	OverQuota       Code = "over-quota"
	Unimplemented   Code = "unimplemented"
)

// Elsewhere passes only between gateways and workers: this worker does not, or may not, run the sandbox.
const Elsewhere Code = "elsewhere"

// Header holds the code of an Error. It tells the service's refusals from a sandbox's own.
const Header = "Allot-Error"

var statuses = map[Code]int{
	Invalid: http.StatusBadRequest, LoginNeeded: http.StatusBadRequest, Unauthenticated: http.StatusUnauthorized, NotFound: http.StatusNotFound,
	Conflict: http.StatusConflict, Full: http.StatusServiceUnavailable, Unavailable: http.StatusServiceUnavailable,
	Unreachable: http.StatusBadGateway, DiskFull: http.StatusInsufficientStorage, Elsewhere: http.StatusMisdirectedRequest,
	// Some clients retry 409, 429 and any 5xx by themselves, which would hide a loss. Caches keep 410.
	Lost: http.StatusPreconditionFailed, OverQuota: http.StatusForbidden, Unimplemented: http.StatusNotImplemented,
}

// Error is a failure that keeps its code across HTTP.
type Error struct {
	Code    Code   `json:"code"`
	Message string `json:"message"`
}

func (e *Error) Error() string { return e.Message }

// Errorf returns an Error with this code.
func (c Code) Errorf(format string, args ...any) error {
	return &Error{c, fmt.Sprintf(format, args...)}
}

// CodeOf returns the code of any error, and "" for nil.
func CodeOf(err error) Code {
	if err == nil {
		return ""
	}
	if coded, ok := errors.AsType[*Error](err); ok {
		return coded.Code
	}
	// By its text, since it often comes from another program.
	if strings.Contains(strings.ToLower(err.Error()), syscall.ENOSPC.Error()) {
		return DiskFull
	}
	return Internal
}

// From gives any error but nil the form that travels.
func From(err error) *Error { return &Error{CodeOf(err), err.Error()} }

// Write answers a request with an error.
func Write(w http.ResponseWriter, err error) {
	e := From(err)
	status, ok := statuses[e.Code]
	if !ok {
		status = http.StatusInternalServerError
	}
	switch status {
	case http.StatusServiceUnavailable:
		w.Header().Set("Retry-After", "1")
	case http.StatusUnauthorized:
		w.Header().Set("WWW-Authenticate", "Bearer")
	}
	w.Header().Set(Header, string(e.Code))
	WriteJSON(w, status, e)
}

// WriteJSON answers a request with a value.
func WriteJSON(w http.ResponseWriter, status int, value any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(value) // fails only when the caller has gone
}

// ReadJSON decodes a request's body. Unknown fields are errors, and an empty body changes nothing.
func ReadJSON(body io.Reader, limit int64, into any) error {
	limited := &io.LimitedReader{R: body, N: limit}
	decoder := json.NewDecoder(limited)
	decoder.DisallowUnknownFields()
	switch err := decoder.Decode(into); {
	case err == nil || errors.Is(err, io.EOF) && limited.N > 0:
		return nil
	case limited.N == 0:
		return Invalid.Errorf("the request is larger than %d KiB", limit>>10)
	default:
		return Invalid.Errorf("cannot read the request: %v", err)
	}
}

// Of returns the error that a response holds, if its status is not a success.
func Of(response *http.Response) error {
	if response.StatusCode < http.StatusMultipleChoices {
		return nil
	}
	text, _ := io.ReadAll(io.LimitReader(response.Body, 64<<10))
	if e := new(Error); json.Unmarshal(text, e) == nil && e.Code != "" {
		return e
	}
	return Internal.Errorf("%s: %.200s", response.Status, strings.TrimSpace(string(text)))
}

// Handler serves a request, and leaves it to ServeHTTP to report a failure.
type Handler func(http.ResponseWriter, *http.Request) error

func (h Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if err := h(w, r); err != nil {
		Write(w, err)
	}
}
