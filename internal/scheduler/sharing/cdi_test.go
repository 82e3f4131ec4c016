package sharing

import (
	"testing"

	"sigs.k8s.io/yaml"
)

func TestWhichOperatorsUseCDI(t *testing.T) {
	for _, c := range []struct {
		version, cdi string
		want         bool
	}{
		{"v25.10.0", "enabled: true", true},
		{"v26.3.1", "enabled: true, default: false", true},
		{"v26.3.1", "enabled: false, default: true", false},
		{"v25.3.4", "enabled: true", false},
		{"v25.3.4", "enabled: true, default: true", true},
		{"devel", "enabled: true", false},
		{"devel", "", false},
	} {
		var policy clusterPolicy
		text := "{metadata: {labels: {app.kubernetes.io/version: " + c.version + "}}, spec: {cdi: {" + c.cdi + "}}}"
		if err := yaml.Unmarshal([]byte(text), &policy); err != nil || policy.usesCDI() != c.want {
			t.Errorf("%s: got %v and %v, want %v", text, policy.usesCDI(), err, c.want)
		}
	}
}
