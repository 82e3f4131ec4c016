package kube

import (
	"bytes"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/client-go/kubernetes/scheme"
)

func encodedList(t testing.TB, names ...string) []byte {
	t.Helper()
	list := &corev1.PodList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "PodList"}, ListMeta: metav1.ListMeta{ResourceVersion: "7"}}
	for _, name := range names {
		list.Items = append(list.Items, corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name}})
	}
	var out bytes.Buffer
	if err := protobuf.NewSerializer(scheme.Scheme, scheme.Scheme).Encode(list, &out); err != nil {
		t.Fatal(err)
	}
	return out.Bytes()
}

func TestAListThatIsCutShortIsNeverTakenForWhole(t *testing.T) {
	want := []string{"a", string(bytes.Repeat([]byte("b"), 300)), "c"}
	whole := encodedList(t, want...)
	for length := range len(whole) + 1 {
		var names []string
		err := eachItem(bytes.NewReader(whole[:length]), func(item []byte) error {
			var pod corev1.Pod
			err := pod.Unmarshal(item)
			names = append(names, pod.Name)
			return err
		})
		if complete := slices.Equal(names, want); complete != (err == nil) || length == len(whole) && !complete {
			t.Fatalf("%d of %d bytes give %d pods and the error %v", length, len(whole), len(names), err)
		}
	}
}

func FuzzEachItem(f *testing.F) {
	f.Add(encodedList(f))
	f.Add(encodedList(f, "a", "b"))
	f.Add([]byte(`{"kind":"PodList"}`))
	f.Fuzz(func(t *testing.T, list []byte) {
		read := 0
		if _ = eachItem(bytes.NewReader(list), func(item []byte) error { read += len(item); return nil }); read > len(list) {
			t.Errorf("%d bytes of items in a list of %d", read, len(list))
		}
	})
}
