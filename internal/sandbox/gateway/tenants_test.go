package gateway_test

import (
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"

	"allot.sh/allot/internal/sandbox"
	"allot.sh/allot/internal/sandbox/fault"
	"allot.sh/allot/internal/sandbox/sandboxtest"
)

// play makes calls as ada. Each step has a request, and words that its answer must have.
func play(r *sandboxtest.Rig, steps [][2]string) {
	r.Helper()
	for _, step := range steps {
		if got := call(r, r.Ada, step[0]); !strings.Contains(got, step[1]) {
			r.Errorf("%.100s gives %s, want %s", step[0], got, step[1])
		}
	}
}

// setQuotas waits until the quota that ada is shown has some words.
func setQuotas(r *sandboxtest.Rig, text, shown string) {
	r.SetQuotas(text)
	r.Until("the quotas are read", func() bool { return strings.Contains(call(r, r.Ada, "GET /v1/quota"), shown) })
}

// occupy keeps a sandbox busy with a request, until it is suspended or end is called.
func occupy(r *sandboxtest.Rig, name string) (end func()) {
	response, err := r.Ada.Do(r.Context(), http.MethodGet, "/v1/sandboxes/"+name+"/http/stream", nil, nil) //nolint:bodyclose // end does
	r.Must(err)
	return func() { _ = response.Body.Close() }
}

func TestVariablesAndMetadata(t *testing.T) {
	r := start(t, sandboxtest.Options{}, 4)
	play(r, [][2]string{
		{`POST /v1/sandboxes {"name":"a","template":"counter","env":{"KEY":"secret"},"metadata":{"user":"ada","task":"x=1"}}`, "201"},
		{`POST /v1/sandboxes {"name":"b","from":"a","env":{"MORE":"1"},"metadata":{"task":"2"}}`, `"metadata":{"task":"2","user":"ada"}`},
		{`GET /v1/sandboxes?metadata=user=ada&limit=1`, `"next":"a"`},
		{`GET /v1/sandboxes?metadata=user=ada&metadata=task=2`, `{"items":[{"name":"b"`},
		{`GET /v1/sandboxes?metadata=task=x=1`, `{"items":[{"name":"a"`},
		{`GET /v1/sandboxes?metadata=user=bob`, `{"items":[]}`},
		{`GET /v1/sandboxes?metadata=user`, "not NAME=VALUE"},
		{`GET /v1/sandboxes?metadata=user=%00`, "without NUL"},
		{`POST /v1/sandboxes {"name":"c","template":"counter","env":{"A=B":""}}`, "has an ="},
		{`POST /v1/sandboxes {"name":"c","from":"a","metadata":{"big":"` + strings.Repeat("x", 8185) + `"}}`, "8 KiB"},
		{`POST /v1/sandboxes/a/exec {"command":["env"],"env":[]}`, "cannot read env"},
	})
	if shown := call(r, r.Ada, "GET /v1/sandboxes") + call(r, r.Ada, "GET /v1/sandboxes/a"); strings.Contains(shown, "secret") {
		t.Errorf("a variable is shown: %s", shown)
	}
	if s, err := r.DB.Sandbox(t.Context(), "ada", "b"); err != nil || s.Env["KEY"] != "secret" || s.Env["MORE"] != "1" {
		t.Errorf("the fork has %v: %v", s.Env, err)
	}
}

func TestLifetimes(t *testing.T) {
	r := start(t, sandboxtest.Options{}, 4)
	brief := sandboxtest.Template("brief")
	brief.Lifetime = sandbox.Duration(time.Millisecond)
	r.Define(brief)
	r.Create("counter", "kept", "sleeper", "unused")
	r.Expect("sleeper", "/count", "1")
	r.Expect("unused", "/count", "1")
	play(r, [][2]string{
		{`PUT /v1/sandboxes/unused/expiry {"maxUnused":"1ms"}`, `"maxUnused":"1ms"`},
		{`POST /v1/sandboxes {"name":"longer","template":"brief","lifetime":"1h"}`, `"onExpiry":"delete"`},
		{`POST /v1/sandboxes {"name":"gone","template":"brief"}`, `"expires"`},
		{`PUT /v1/sandboxes/sleeper/expiry {"lifetime":"1ms","onExpiry":"suspend"}`, `"onExpiry":"suspend"`},
		{`PUT /v1/sandboxes/kept/expiry {"onExpiry":"suspend"}`, "needs a lifetime"},
		{`PUT /v1/sandboxes/kept/expiry {"lifetime":"1h","onExpiry":"kill"}`, "must be delete or suspend"},
		{`PUT /v1/sandboxes/kept/expiry {"lifetime":"2000000h"}`, "ten years"},
	})
	awaitDeletion := func(name string) {
		r.Until(name+" is deleted", func() bool { return call(r, r.Ada, "GET /v1/sandboxes/"+name)[:3] == "404" })
	}
	awaitDeletion("gone")
	r.Until("the sleeper's lifetime is over", func() bool { return r.Get("sleeper").Expires.IsZero() })
	r.Await("sleeper", sandbox.Local)
	r.Expect("sleeper", "/count", "2")
	r.Expect("unused", "/count", "2")                   // it has been running all along
	call(r, r.Ada, "POST /v1/sandboxes/unused/suspend") // which may find it deleted as it answers
	awaitDeletion("unused")

	t.Log("the operator's maximum binds new sandboxes, whatever their expiry")
	setQuotas(r, "default: {maxLifetime: 24h}", "24h")
	play(r, [][2]string{
		{`POST /v1/sandboxes {"name":"a","template":"counter","lifetime":"25h"}`, `403 {"code":"over-quota"`},
		{`POST /v1/sandboxes {"name":"a","template":"counter","lifetime":"24h"}`, `"deadline"`},
		{`PUT /v1/sandboxes/a/expiry {"lifetime":"25h"}`, "maximum lifetime"},
		{`PUT /v1/sandboxes/a/expiry`, `"deadline"`},
	})
	setQuotas(r, "default: {maxLifetime: 1ms}", "1ms")
	r.Create("counter", "late")
	awaitDeletion("late")
	if left, err := r.Ada.Sandboxes(t.Context()); err != nil || len(left) != 4 {
		t.Errorf("these are left, and not a, kept, longer and sleeper: %v, %v", left, err)
	}
}

func TestQuotas(t *testing.T) {
	r := start(t, sandboxtest.Options{}, 4)
	r.Create("counter", "a", "b", "c")
	setQuotas(r, "tenants: {ada: {sandboxes: 2, templates: 1, awakeMemory: 128Mi}}", `"limits":{"sandboxes":2`)

	t.Log("a tenant that is past its quota keeps what it has, and gets no more")
	r.Expect("c", "/count", "1")
	play(r, [][2]string{
		{`POST /v1/sandboxes {"name":"d","template":"counter"}`, "quota of sandboxes is 2, of which 3 is used, and this needs 1 more: delete some"},
		{`POST /v1/sandboxes {"name":"d","template":"counter","count":3}`, "this alone needs 3"},
		{`GET /v1/quota`, `"used":{"sandboxes":3,"templates":1,`},
	})
	r.ParkTimeout = time.Millisecond
	impatient := r.Twin()
	end := occupy(r, "c")
	_, err := impatient.Try("a", "/count")
	end()
	r.Refused(err, fault.Full, "quota of awake memory is 128Mi, of which 128Mi is used")
	_, err = r.Ada.CreateTemplate(t.Context(), sandboxtest.Template("second"), sandboxtest.NoFiles)
	r.Refused(err, fault.OverQuota, "quota of templates")
	_, err = r.Bob.Create(t.Context(), sandbox.Creation{Name: "b", Template: "counter", Count: 3})
	r.Must(err)

	t.Log("its own paused sandbox makes room within the quota")
	r.Suspend("c", sandbox.Paused)
	r.Expect("a", "/count", "1")
	if c := r.Get("c"); c.State.Awake() || c.Losses > 0 {
		t.Errorf("the other is %+v", c)
	}

	setQuotas(r, "default: {awakeMemory: 64Mi}\ntenants: {bob: {disk: 15Gi}}", `"sandboxes":10000`)
	_, err = r.Bob.Create(t.Context(), sandbox.Creation{Name: "c", From: "b-0"})
	r.Refused(err, fault.OverQuota, "quota of disk is 15Gi, of which 12Gi is used, and this needs 4Gi more")
	_, err = r.Try("b", "/count")
	r.Refused(err, fault.OverQuota, "this alone needs 128Mi")
	_, err = r.Ada.CreateTemplate(t.Context(), sandboxtest.Template("second"), sandboxtest.NoFiles)
	r.Refused(err, fault.OverQuota, "quota of awake memory")
	r.Expect("a", "/count", "2")
}

func TestNoTenantLocksOutAnother(t *testing.T) {
	r := start(t, sandboxtest.Options{MinAwake: time.Millisecond}, 4)
	huge := sandboxtest.Template("huge")
	huge.Limits.Memory = resource.MustParse("512Mi")
	r.Define(huge)
	r.Create("huge", "hog")
	r.Expect("hog", "/count", "1")
	defer occupy(r, "hog")()

	t.Log("a template's build gets room, and what gave way wakes again by itself")
	_, err := r.Bob.CreateTemplate(t.Context(), sandboxtest.Template("late"), sandboxtest.NoFiles)
	r.Must(err)
	r.Await("hog", sandbox.Running)
	r.Expect("hog", "/count", "2")

	t.Log("a build that never gets its files gives way too")
	r.Suspend("hog", sandbox.Stored)
	_, err = r.Bob.Create(t.Context(), sandbox.Creation{Name: "small", Template: "late"})
	r.Must(err)
	holding, ended := make(chan struct{}), make(chan error, 1)
	huge.Name = "stalled"
	go func() {
		_, err := r.Ada.CreateTemplate(t.Context(), huge, func(w io.Writer) (err error) {
			// More than buffers hold, so the worker has begun to read.
			_, err = w.Write(make([]byte, 64<<20))
			for close(holding); err == nil; time.Sleep(10 * time.Millisecond) {
				_, err = w.Write(make([]byte, 8<<10))
			}
			return err
		})
		ended <- err
	}()
	<-holding
	r.Must(r.Bob.Request(t.Context(), "small", http.MethodGet, "/count", nil, io.Discard))
	// The client may notice the closed connection before it reads why.
	if err := <-ended; err == nil {
		t.Error("the build was not ended")
	}
}
