package gateway

import (
	"cmp"
	"context"
	"io"
	"maps"
	"runtime"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"allot.sh/allot/internal/sandbox"
	"allot.sh/allot/internal/sandbox/fault"
)

// DefaultRegistry is that of an image whose name gives none.
const DefaultRegistry = name.DefaultRegistry

// pull returns an image's files as one tar. It pins the template to the image's digest,
// and fills in what the template leaves to the image. It sends no credentials, since
// those of the gateway would be every tenant's.
func pull(ctx context.Context, t *sandbox.Template, registries []string) (io.ReadCloser, error) {
	reference, err := name.ParseReference(t.Image)
	if err != nil {
		return nil, fault.Invalid.Errorf("image: %v", err)
	}
	from := reference.Context().RegistryStr()
	if !slices.ContainsFunc(registries, func(text string) bool {
		allowed, err := name.NewRegistry(text)
		return err == nil && text != "" && allowed.RegistryStr() == from
	}) {
		return nil, fault.Invalid.Errorf("the gateway may not pull from %s: see its flag --registries", from)
	}
	failed := func(err error) error { return fault.Invalid.Errorf("cannot pull %s: %v", t.Image, err) }
	image, err := remote.Image(reference, remote.WithContext(ctx), remote.WithPlatform(v1.Platform{OS: "linux", Architecture: runtime.GOARCH}))
	if err != nil {
		return nil, failed(err)
	}
	digest, digestErr := image.Digest()
	file, err := image.ConfigFile()
	if err := cmp.Or(digestErr, err); err != nil {
		return nil, failed(err)
	}
	config, env := file.Config, map[string]string{}
	for _, variable := range config.Env {
		key, value, _ := strings.Cut(variable, "=")
		env[key] = value
	}
	maps.Copy(env, t.Env)
	t.Image, t.Env = reference.Context().Digest(digest.String()).String(), env
	t.Dir, t.User = cmp.Or(t.Dir, config.WorkingDir), cmp.Or(t.User, config.User)
	if t.Command == nil {
		t.Command = slices.Concat(config.Entrypoint, config.Cmd)
	}
	return mutate.Extract(image), nil
}
