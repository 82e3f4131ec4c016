package v2alpha2

import (
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
)

// NameFor returns the usual name of the PodGroup that is made for an object:
// pg-NAME-UID, with the name cut short if the whole would be too long.
func NameFor(owner metav1.Object) string {
	name, uid := owner.GetName(), string(owner.GetUID())
	if room := validation.DNS1123SubdomainMaxLength - len("pg--") - len(uid); len(name) > room {
		name = strings.TrimRight(name[:max(room, 0)], ".")
	}
	return "pg-" + name + "-" + uid
}
