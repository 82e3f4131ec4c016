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
