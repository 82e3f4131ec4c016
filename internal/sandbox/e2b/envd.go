package e2b

import (
	"cmp"
	"context"
	"net/http"
	"strings"
	"sync/atomic"

	"connectrpc.com/connect"

	"allot.sh/allot/internal/sandbox/client"
	"allot.sh/allot/internal/sandbox/fault"
	"allot.sh/allot/internal/sandbox/machine"
	"allot.sh/allot/internal/sandbox/records"
)

const (
	processService = "/process.Process/"
	filesService   = "/filesystem.Filesystem/"
	maxMessage     = 16 << 20
	// usualUser is in all of E2B's own images, so programs name it without a thought.
	usualUser = "user"
)

// call is one request to a sandbox's envd, from someone who may make it.
type call struct {
	api     *api
	sandbox records.Sandbox
	header  http.Header
	// guest acts as the user that the request names.
	guest client.Guest
	// begun is set by the first request to the guest.
	begun atomic.Bool
}

type callKey struct{}

func callOf(ctx context.Context) *call { return ctx.Value(callKey{}).(*call) }

func envdRoutes() http.Handler {
	mux := http.NewServeMux()
	streamed(mux, processService+"Start", (*call).start)
	streamed(mux, processService+"Connect", (*call).attach)
	unary(mux, processService+"List", (*call).listProcesses)
	unary(mux, processService+"SendInput", (*call).sendInput)
	unary(mux, processService+"CloseStdin", (*call).closeInput)
	unary(mux, processService+"SendSignal", (*call).signal)
	unary(mux, processService+"Update", (*call).resize)

	unary(mux, filesService+"Stat", (*call).stat)
	unary(mux, filesService+"ListDir", (*call).listFolder)
	unary(mux, filesService+"MakeDir", (*call).makeFolder)
	unary(mux, filesService+"Move", (*call).move)
	unary(mux, filesService+"Remove", (*call).remove)
	streamed(mux, filesService+"WatchDir", (*call).watch)
	unary(mux, filesService+"CreateWatcher", (*call).createWatcher)
	unary(mux, filesService+"GetWatcherEvents", (*call).pollWatcher)
	unary(mux, filesService+"RemoveWatcher", (*call).removeWatcher)

	plain(mux, "GET /files", (*call).download)
	plain(mux, "POST /files", (*call).upload)
	// The record has answered this, so it neither wakes the sandbox nor tells of a loss, which clients would swallow.
	plain(mux, "GET /health", func(_ *call, w http.ResponseWriter, _ *http.Request) error { return done(w, nil) })
	plain(mux, "/", func(_ *call, w http.ResponseWriter, r *http.Request) error { return refuseCall(w, r, "") })
	return mux
}

var connectOptions = connect.WithHandlerOptions(connect.WithReadMaxBytes(maxMessage), connect.WithCompressMinBytes(4<<10))

func unary[In, Out any](mux *http.ServeMux, procedure string, serve func(*call, context.Context, *In) (*Out, error)) {
	mux.Handle(procedure, connect.NewUnaryHandlerSimple(procedure, func(ctx context.Context, in *In) (*Out, error) {
		out, err := serve(callOf(ctx), ctx, in)
		return out, connectError(ctx, err)
	}, connectOptions))
}

func streamed[In, Out any](mux *http.ServeMux, procedure string, serve func(*call, context.Context, *In, *stream[Out]) error) {
	mux.Handle(procedure, connect.NewServerStreamHandlerSimple(procedure, func(ctx context.Context, in *In, to *connect.ServerStream[Out]) error {
		c, out := callOf(ctx), &stream[Out]{to: to}
		defer out.close()
		return connectError(ctx, c.blameLoss(ctx, serve(c, ctx, in, out)))
	}, connectOptions))
}

func plain(mux *http.ServeMux, pattern string, serve func(*call, http.ResponseWriter, *http.Request) error) {
	mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
		if err := serve(callOf(r.Context()), w, r); err != nil {
			writeEnvdError(w, r, err)
		}
	})
}

var connectErrors = connect.NewErrorWriter()

// writeEnvdError answers in the form that the request's kind has.
func writeEnvdError(w http.ResponseWriter, r *http.Request, err error) {
	if strings.HasPrefix(r.URL.Path, processService) || strings.HasPrefix(r.URL.Path, filesService) {
		_ = connectErrors.Write(w, r, connectError(r.Context(), err)) // fails only when the caller has gone
	} else {
		writeError(w, err)
	}
}

func (a *api) serveEnvd(w http.ResponseWriter, r *http.Request, id string, routes http.Handler) {
	s, err := a.authorise(r, id)
	if err == nil {
		err = a.admit(r.Context(), s)
	}
	c := &call{api: a, sandbox: s, header: r.Header}
	if c.guest = client.NewGuest("http://guest", c); err == nil {
		err = c.chooseUser(r)
	}
	if err != nil {
		writeEnvdError(w, r, recode(err, fault.NotFound, notRunning))
		return
	}
	routes.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), callKey{}, c)))
}

// authorise returns the sandbox that a request is for, if it has a token or a signature for that.
func (a *api) authorise(r *http.Request, id string) (s records.Sandbox, err error) {
	signed := readSignature(r)
	if id == "" {
		if signed == nil {
			return s, errSignature
		}
		if id, err = a.signer(r.Context(), signed); err != nil {
			return s, err
		}
	}
	switch s, err = a.find(r.Context(), id); {
	case err != nil || a.isOwner(r, s):
		return s, err
	case signed != nil && signed.isBy(s.E2B.Token):
		r.Header.Del("Authorization") // only the user that is signed for counts
		return s, nil
	}
	return s, fault.Unauthenticated.Errorf("the request needs the sandbox's access token in %s, or a valid signature", tokenHeader)
}

// chooseUser has the template's user stand in for usualUser, in a sandbox that has none of that name.
func (c *call) chooseUser(r *http.Request) error {
	user, _, _ := r.BasicAuth()
	if c.guest.User = cmp.Or(r.URL.Query().Get("username"), user); c.guest.User != usualUser {
		return nil
	}
	_, err := c.guest.Stat(r.Context(), "/")
	if fault.CodeOf(err) == fault.Invalid {
		c.guest.User, err = "", nil
	}
	return err
}

// RoundTrip reaches the guest. Only a call's first request tells of a loss, since nobody may be
// waiting for the rest. The rest stop at a pause, or a stream that attached again would undo it.
func (c *call) RoundTrip(r *http.Request) (*http.Response, error) {
	send := c.api.gateway.RoundTrip
	if c.begun.Swap(true) {
		send = c.api.gateway.RoundTripAside
		if s, err := c.api.find(r.Context(), c.sandbox.Name); err != nil {
			return nil, recode(err, fault.NotFound, notRunning)
		} else if isPaused(s) {
			return nil, errPaused(notRunning, s)
		}
	}
	r.Header.Del("Authorization") // the client sets it, though it has no token
	response, err := send(r, c.sandbox.Tenant, c.sandbox.Name, machine.GuestPort)
	return response, recode(err, fault.NotFound, notRunning)
}

// blameLoss gives the cause when a stream's process or watch has vanished in a loss.
func (c *call) blameLoss(ctx context.Context, err error) error {
	if fault.CodeOf(err) == fault.NotFound {
		if s, findErr := c.api.find(ctx, c.sandbox.Name); findErr == nil && s.Losses > c.sandbox.Losses {
			return fault.Lost.Errorf("the sandbox has had a loss: %s", s.LastLoss)
		}
	}
	return err
}

// locate rewrites a path for the guest, which starts a relative one at the user's home. Unless the call names a user,
// a relative path starts where commands do, as in E2B's own images. The empty path is where commands start.
func (c *call) locate(path string) string {
	t, home := c.sandbox.Template, "."
	if c.guest.User == "" {
		home = cmp.Or(t.Env["HOME"], home)
	}
	switch start := cmp.Or(t.Dir, home); {
	case path == "":
		return start
	case path == "~" || strings.HasPrefix(path, "~/"):
		return home + path[1:]
	case c.guest.User == "" && !strings.HasPrefix(path, "/"):
		return start + "/" + path
	}
	return path
}
