package nodestatus

import "testing"

func TestWhichRuntimesDropCDI(t *testing.T) {
	for release, want := range map[string]bool{"1.7.29": true, "v1.7.30": false, "2.0.5-k3s1": true, "2.1.0": false, "3.0.0": false, "unknown": false} {
		if DropsCDI("containerd", release) != want || DropsCDI("cri-o", release) {
			t.Errorf("for %s, want %t of containerd and false of CRI-O", release, want)
		}
	}
}
