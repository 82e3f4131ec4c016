package client

import (
	"bytes"
	"context"
	"encoding/json"
	"net/http"
	"net/url"

	"allot.sh/allot/internal/sandbox"
)

// Quota returns the tenant's quota, and how much of it is taken.
func (c Client) Quota(ctx context.Context) (sandbox.Usage, error) {
	return get[sandbox.Usage](ctx, c, "/v1/quota")
}

// SetExpiry replaces a sandbox's expiry.
func (c Client) SetExpiry(ctx context.Context, name string, e sandbox.Expiry) (s sandbox.Sandbox, err error) {
	text, err := json.Marshal(e)
	if err == nil {
		err = c.exchange(ctx, http.MethodPut, sandboxPath(name)+"/expiry", http.Header{"Content-Type": {"application/json"}}, bytes.NewReader(text), decodeTo(&s))
	}
	return s, err
}

// SandboxesWith returns the sandboxes that have all of some metadata.
func (c Client) SandboxesWith(ctx context.Context, metadata map[string]string) ([]sandbox.Sandbox, error) {
	query := url.Values{}
	for name, value := range metadata {
		query.Add("metadata", name+"="+value)
	}
	return list[sandbox.Sandbox](ctx, c, "/v1/sandboxes", query)
}
