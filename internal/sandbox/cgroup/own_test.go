//go:build linux

package cgroup

import "testing"

func TestLocate(t *testing.T) {
	const unified = "30 24 0:26 / /cg rw shared:4 - cgroup2 cgroup2 rw,nsdelegate\n"
	const legacy = "31 24 0:27 /pod /cg/memory rw - cgroup cgroup rw,memory\n" +
		"32 24 0:28 / /cg/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct\n33 24 0:29 / /cg/freezer rw - cgroup cgroup rw,freezer\n"
	own, top, err := locate("0::/a/b", unified)
	if err != nil || own != (Group{"/cg/a/b", "/cg/a/b", "/cg/a/b", "/cg/a/b", true}) || top.CPU != "/cg" {
		t.Errorf("version 2: got %+v in %+v: %v", own, top, err)
	}
	own, _, err = locate("4:memory:/pod/a\n3:cpu,cpuacct:/b\n2:freezer:/\n0::/", legacy+unified)
	if err != nil || own != (Group{"/cg/memory/a", "/cg/cpu,cpuacct/b", "/cg/cpu,cpuacct/b", "/cg/freezer", false}) {
		t.Errorf("version 1: got %+v: %v", own, err)
	}
	if _, _, err = locate("4:memory:/pod", legacy); err == nil {
		t.Error("a missing controller is no error")
	}
}
