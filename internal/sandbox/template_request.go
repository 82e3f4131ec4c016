package sandbox

// TemplateRequest asks for a template to be created. Only its Template is kept.
type TemplateRequest struct {
	Template
	// Credentials are by registry, as images name it. They serve to pull this template's images, and for nothing else.
	Credentials map[string]Credential `json:"credentials,omitempty"`
}

// Credential is a login to a registry: a user and a password, or one of the tokens that Docker's configuration may hold.
type Credential struct {
	Username      string `json:"username,omitempty"`
	Password      string `json:"password,omitempty"`
	IdentityToken string `json:"identityToken,omitempty"`
	RegistryToken string `json:"registryToken,omitempty"`
}

// RootPart returns the name of the part of a form that has a container's files.
func (c Container) RootPart() string {
	if c.Name == "" {
		return "root"
	}
	return "root-" + c.Name
}
