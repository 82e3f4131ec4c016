package gateway

import (
	"cmp"
	"context"
	"errors"
	"io"
	"maps"
	"net/http"
	"runtime"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"allot.sh/allot/internal/sandbox"
	"allot.sh/allot/internal/sandbox/fault"
)

// DefaultRegistry is that of an image whose name gives none.
const DefaultRegistry = name.DefaultRegistry

// pull pins a container to its image's digest, and fills in what it leaves to the image. It sends
// only the credentials that came with the request, since those of the gateway would be every tenant's.
func pull(ctx context.Context, c *sandbox.Container, registries []string, credentials map[string]sandbox.Credential) (source, error) {
	reference, err := name.ParseReference(c.Image)
	if err != nil {
		return nil, fault.Invalid.Errorf("image: %v", err)
	}
	from := reference.Context().RegistryStr()
	if !slices.ContainsFunc(registries, func(text string) bool { return isRegistry(text, from) }) {
		return nil, fault.Invalid.Errorf("the gateway may not pull from %s: see its flag --registries", from)
	}
	login := loginFor(from, credentials)
	image, err := remote.Image(reference, remote.WithContext(ctx), remote.WithPlatform(v1.Platform{OS: "linux", Architecture: runtime.GOARCH}),
		remote.WithAuth(login.authenticator()), remote.WithTransport(login))
	if err != nil {
		return nil, pullError(reference, login, err)
	}
	digest, digestErr := image.Digest()
	file, err := image.ConfigFile()
	if err := cmp.Or(digestErr, err); err != nil {
		return nil, pullError(reference, login, err)
	}
	config, env := file.Config, map[string]string{}
	for _, variable := range config.Env {
		key, value, _ := strings.Cut(variable, "=")
		env[key] = value
	}
	maps.Copy(env, c.Env)
	c.Image, c.Env = reference.Context().Digest(digest.String()).String(), env
	c.Dir, c.User = cmp.Or(c.Dir, config.WorkingDir), cmp.Or(c.User, config.User)
	if c.Command == nil {
		c.Command = slices.Concat(config.Entrypoint, config.Cmd)
	}
	return func(read func(io.Reader) error) error {
		files := mutate.Extract(image)
		defer files.Close()
		if err := read(files); err != nil {
			return pullError(reference, login, err)
		}
		return nil
	}, nil
}

// isRegistry reports whether some text names a registry, as docker.io does index.docker.io.
func isRegistry(text, registry string) bool {
	named, err := name.NewRegistry(text)
	return err == nil && text != "" && strings.EqualFold(named.RegistryStr(), registry)
}

func pullError(image name.Reference, l login, err error) error {
	code, hint := fault.Invalid, ""
	answer, _ := errors.AsType[*transport.Error](err)
	// Docker Hub answers the last when it has had enough of pulls without a login.
	if answer != nil && slices.Contains([]int{http.StatusUnauthorized, http.StatusForbidden, http.StatusTooManyRequests}, answer.StatusCode) {
		if hint = " with the credentials given"; l.isAnonymous() {
			code, hint = fault.LoginNeeded, " without credentials for "+l.registry
		}
	}
	return code.Errorf("cannot pull %s%s: %.1000s", image, hint, l.redact(err.Error()))
}
