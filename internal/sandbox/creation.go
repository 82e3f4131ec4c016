package sandbox

import (
	"cmp"
	"fmt"
	"strings"
	"unicode/utf8"

	"allot.sh/allot/internal/sandbox/fault"
)

const (
	maxCount = 1000
	// Bounds on the entries of metadata, and on the bytes of all names and values together.
	maxMetadataEntries = 64
	maxMetadataBytes   = 8 << 10
	maxEnvBytes        = 32 << 10
)

// Creation asks for sandboxes that start from a template, or as forks of a sandbox.
type Creation struct {
	Name     string `json:"name"`
	Template string `json:"template,omitempty"`
	From     string `json:"from,omitempty"`
	// Count, if set, makes that many, called Name-0, Name-1 and so on.
	Count int `json:"count,omitempty"`
	// Env is for the commands that are run in the sandbox, and is never shown again. A fork adds it to its origin's.
	Env map[string]string `json:"env,omitempty"`
	// Metadata means nothing to the service, but lists can be filtered by it. A fork adds it to its origin's.
	Metadata map[string]string `json:"metadata,omitempty"`
	// What Expiry leaves empty is the template's.
	Expiry
}

// Names returns the names of the sandboxes, for a creation that passes Check.
func (c Creation) Names() []string {
	if c.Count == 0 {
		return []string{c.Name}
	}
	names := make([]string, c.Count)
	for i := range names {
		names[i] = fmt.Sprint(c.Name, "-", i)
	}
	return names
}

// Check refuses a creation that is wrong whatever it starts from.
func (c Creation) Check() error {
	if c.Count < 0 || c.Count > maxCount {
		return fault.Invalid.Errorf("count must be from 1 to %d", maxCount)
	}
	if (c.Template == "") == (c.From == "") {
		return fault.Invalid.Errorf("give either template or from")
	}
	names := c.Names()
	return cmp.Or(CheckName("the name", c.Name), CheckName("the name", names[len(names)-1]), CheckName("the origin", c.Template+c.From),
		CheckEnv(c.Env), CheckMetadata(c.Metadata))
}

// CheckEnv refuses variables that a sandbox cannot have.
func CheckEnv(env map[string]string) error { return checkPairs("env", env, maxEnvBytes) }

// CheckMetadata refuses metadata that a sandbox cannot have.
func CheckMetadata(metadata map[string]string) error {
	if len(metadata) > maxMetadataEntries {
		return fault.Invalid.Errorf("metadata may have %d entries at most", maxMetadataEntries)
	}
	return checkPairs("metadata", metadata, maxMetadataBytes)
}

func checkPairs(field string, pairs map[string]string, limit int) error {
	size := 0
	for name, value := range pairs {
		if name == "" || strings.Contains(name, "=") {
			return fault.Invalid.Errorf("%s: the name %.80q is empty or has an =", field, name)
		}
		if text := name + "=" + value; !utf8.ValidString(text) || strings.Contains(text, "\x00") {
			return fault.Invalid.Errorf("%s: %.80q must be UTF-8 text without NUL", field, name)
		}
		size += len(name) + len(value)
	}
	if size > limit {
		return fault.Invalid.Errorf("%s may have %d KiB of names and values at most", field, limit>>10)
	}
	return nil
}

// ParsePairs reads texts of the form NAME=VALUE.
func ParsePairs(field string, texts []string) (map[string]string, error) {
	pairs := map[string]string{}
	for _, text := range texts {
		name, value, found := strings.Cut(text, "=")
		if !found {
			return nil, fault.Invalid.Errorf("%s: %.80q is not NAME=VALUE", field, text)
		}
		if earlier, repeated := pairs[name]; repeated && earlier != value {
			return nil, fault.Invalid.Errorf("%s: %.80q has two values", field, name)
		}
		pairs[name] = value
	}
	return pairs, nil
}
