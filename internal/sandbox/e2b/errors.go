package e2b

import (
	"cmp"
	"context"
	"errors"
	"net/http"

	"connectrpc.com/connect"

	"allot.sh/allot/internal/sandbox/fault"
)

// The faults that only this API has.
const (
	// notRunning is a call into a sandbox that is paused or gone. NotFound there would mean a file or a process.
	notRunning fault.Code = "not-running"
	// already says that things are as the call asks. Clients take it for success, so nothing else may look like it.
	already fault.Code = "already"
)

// A client chooses the class of an error by the status of a plain call, or the code of a Connect call.
// It takes 502 and CodeUnavailable to mean that the sandbox has ended. It may try 502 and 503 again unasked.
var forms = map[fault.Code]struct {
	status int
	code   connect.Code
}{
	fault.Invalid:         {http.StatusBadRequest, connect.CodeInvalidArgument},
	fault.Unauthenticated: {http.StatusUnauthorized, connect.CodeUnauthenticated},
	fault.NotFound:        {http.StatusNotFound, connect.CodeNotFound},
	fault.Conflict:        {http.StatusPreconditionFailed, connect.CodeFailedPrecondition},
	fault.Lost:            {http.StatusPreconditionFailed, connect.CodeDataLoss},
	fault.OverQuota:       {http.StatusTooManyRequests, connect.CodeResourceExhausted},
	fault.Full:            {http.StatusServiceUnavailable, connect.CodeResourceExhausted},
	fault.Unavailable:     {http.StatusServiceUnavailable, connect.CodeAborted},
	fault.DiskFull:        {http.StatusInsufficientStorage, connect.CodeFailedPrecondition},
	fault.Unimplemented:   {http.StatusNotImplemented, connect.CodeUnimplemented},
	notRunning:            {http.StatusBadGateway, connect.CodeUnavailable},
	already:               {http.StatusConflict, connect.CodeAlreadyExists},
}

func unimplemented(format string, args ...any) error {
	return fault.Unimplemented.Errorf("unimplemented: Allot does not have "+format, args...)
}

// recode gives an error that has one code another.
func recode(err error, from, to fault.Code) error {
	if fault.CodeOf(err) == from {
		return to.Errorf("%v", err)
	}
	return err
}

// failure is an error as plain calls have it.
type failure struct {
	Status  int    `json:"code"`
	Message string `json:"message"`
}

func failureOf(err error) *failure {
	return &failure{cmp.Or(forms[fault.CodeOf(err)].status, http.StatusInternalServerError), err.Error()}
}

func writeError(w http.ResponseWriter, err error) {
	f := failureOf(err)
	fault.WriteJSON(w, f.Status, f)
}

// connectError is an error as Connect calls have it.
func connectError(ctx context.Context, err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		return connect.NewError(connect.CodeDeadlineExceeded, errors.New("the call's time is up"))
	}
	return connect.NewError(cmp.Or(forms[fault.CodeOf(err)].code, connect.CodeInternal), err)
}
