package org_test

import (
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

func testVisibleDevices(r rig) {
	const refusal = "*may only be void or none*"
	admits := func(namespace, spec, want string) {
		r.Helper()
		r.Eventually(func() error {
			pod, err := r.tryCreate("Pod "+namespace+"/p", "spec: {"+spec+"}", metav1.DryRunAll)
			if err != nil {
				return match("the refusal", err.Error(), want)
			}
			return match("the values", "<"+r.render("{.spec..env[*].value}", pod.Object)+">", want)
		})
	}
	setting := func(source string) string {
		return "[{name: s, image: i, env: [{name: NVIDIA_VISIBLE_DEVICES, " + source + "}]}]"
	}
	r.create("Project veiled", "spec: {queues: ["+entry("default", 1)+"]}")
	r.expect("Project veiled", phase, "Ready: ")
	admits("kai-veiled", "containers: "+setting("value: all"), refusal)
	admits("kai-veiled", "containers: [{name: c, image: i}], initContainers: "+setting("value: '0'"), refusal)
	admits("kai-veiled", "containers: "+setting("valueFrom: {configMapKeyRef: {name: m, key: k}}"), refusal)
	admits("kai-veiled", "containers: "+setting("value: none"), "<none>")
	admits("default", "containers: "+setting("value: all"), "<all>")

	admits("kai-veiled", "containers: [{name: c, image: i, envFrom: [{configMapRef: {name: m}}]}]", "<void>")
	admits("kai-veiled", "containers: [{name: c, image: i, env: [{name: A, value: b}], resources: {limits: {nvidia.com/gpu: 0}}}]", "<b void>")
	admits("kai-veiled", "containers: [{name: c, image: i, resources: {limits: {nvidia.com/gpu: 1}}}]", "<>")

	r.create("Pod kai-veiled/debugged", "spec: {containers: [{name: c, image: i}]}")
	for env, want := range map[string]string{`{"name": "NVIDIA_VISIBLE_DEVICES", "value": "all"}`: refusal, "": "*NVIDIA_VISIBLE_DEVICES void*"} {
		patch := `{"spec": {"ephemeralContainers": [{"name": "debug", "image": "i", "env": [` + env + `]}]}}`
		pod, err := r.Client.CoreV1().Pods("kai-veiled").Patch(r.Context(), "debugged", types.StrategicMergePatchType, []byte(patch),
			metav1.PatchOptions{DryRun: []string{metav1.DryRunAll}}, "ephemeralcontainers")
		got := fmt.Sprint(err)
		if err == nil {
			got = fmt.Sprint(pod.Spec.EphemeralContainers[0].Env)
		}
		r.Must(match("a debug container", got, want))
	}
}
