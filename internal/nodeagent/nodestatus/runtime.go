package nodestatus

import "k8s.io/apimachinery/pkg/util/version"

// DropsCDI reports whether a container runtime silently leaves out the CDI devices that an NRI plugin adds.
func DropsCDI(runtime, release string) bool {
	v, err := version.ParseGeneric(release)
	if runtime != "containerd" || err != nil {
		return false
	}
	mendedIn := "2.1"
	if v.Major() == 1 {
		mendedIn = "1.7.30"
	}
	return v.LessThan(version.MustParseGeneric(mendedIn))
}
