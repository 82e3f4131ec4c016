package sandbox

import (
	"encoding/json"
	"strings"
	"testing"
)

func TestComplete(t *testing.T) {
	for fields, want := range map[string]string{
		`"port":80`:                               `"idle":{"pause":"10s","suspend":"1m0s","store":"10m0s"}`,
		`"idle":{"store":"5s"}`:                   `"idle":{"pause":"5s","suspend":"5s","store":"5s"}`,
		`"idle":{"pause":"1h"}`:                   `"idle":{"pause":"1h0m0s","suspend":"1h0m0s","store":"1h0m0s"}`,
		`"command":[]`:                            `"command":[]`,
		`"idle":{"pause":"2m","suspend":"1m"}`:    "none may be less",
		`"idle":{"pause":10}`:                     "not a positive duration",
		`"name":"Big"`:                            "lower-case",
		`"runtime":"runc"`:                        "must be gvisor or microvm",
		`"limits":{"memory":"512m"}`:              "from 64Mi",
		`"limits":{"cpu":"1m"}`:                   "from 10m",
		`"runtime":"microvm","limits":{"gpus":1}`: "cannot give a sandbox a GPU",
		`"ready":{"path":"/"}`:                    "needs a port",
		`"egress":["https://example.com"]`:        "is not a rule",
		`"env":{"A=B":"c"}`:                       "not a valid variable",

		`"containers":[{"name":"db"}]`:                                `"limits":{"cpu":"1","memory":"512Mi"}}],"shared":"/shared"`,
		`"containers":[{}]`:                                           "the name of a container",
		`"containers":[{"name":"db"},{"name":"db"}]`:                  "two containers are called db",
		`"containers":[{"name":"db","port":80}],"port":80`:            "two containers have the port 80",
		`"containers":[{"name":"db","limits":{"memory":"1Mi"}}]`:      "the container db: gvisor can enforce a limits.memory from 16Mi",
		`"containers":[{"name":"db","dir":"a"}]`:                      "the container db: dir must be",
		`"containers":[{"name":"db","ready":{"timeout":"29m"}}]`:      "add up to at most 30m, not 31m",
		`"containers":[{"name":"db"}],"runtime":"microvm"`:            "cannot enforce the limits of helper containers",
		`"containers":[{"name":"db"}],"shared":"/"`:                   "neither hold /proc",
		`"containers":[{"name":"db"}],"shared":"/work/../dev/shared"`: "neither hold /dev",
		`"containers":[{"name":"db"}],"shared":"/devel/"`:             `"shared":"/devel"`,
		`"shared":"/work"`:                                            "needs containers",
	} {
		template := Template{Name: "a"}
		err := json.Unmarshal([]byte("{"+fields+"}"), &template)
		if err == nil {
			err = template.Complete()
		}
		got, _ := json.Marshal(template)
		if err != nil {
			got = []byte(err.Error())
		}
		if !strings.Contains(string(got), want) {
			t.Errorf("%s gives %s, want %s", fields, got, want)
		}
	}
}
