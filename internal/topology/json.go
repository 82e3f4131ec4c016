package topology

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"

	strictjson "sigs.k8s.io/json"
)

const jsonVersion = 1

type document struct {
	Version  int      `json:"version"`
	Switches []Switch `json:"switches"`
	Hosts    []Host   `json:"hosts"`
}

// JSON returns the model in the form that [ReadJSON] reads.
func (m *Model) JSON() (string, error) {
	text, err := json.MarshalIndent(document{jsonVersion, append([]Switch{}, m.Switches...), append([]Host{}, m.Hosts...)}, "", "  ")
	return string(text) + "\n", err
}

// ReadJSON reads a model. Unknown and repeated fields are errors.
func ReadJSON(in Input, warn Warn) (*Model, error) {
	text, err := in.text()
	if err != nil {
		return nil, err
	}
	var d document
	faults, err := strictjson.UnmarshalStrict(text, &d)
	if bad, offset := strictjson.SyntaxErrorOffset(err); bad {
		return nil, in.Errorf(1+bytes.Count(text[:min(int(offset), len(text))], []byte("\n")), "%w", err)
	}
	var m *Model
	switch {
	case err != nil:
	case d.Version == 0:
		err = errors.New(`it has no "version", so it is not what --output json writes`)
	case d.Version != jsonVersion:
		err = fmt.Errorf("it is version %d; this Allot reads version %d", d.Version, jsonVersion)
	case len(faults) > 0:
		err = faults[0]
	default:
		m, err = New(d.Switches, d.Hosts, warn)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", in.Name, err)
	}
	return m, nil
}
