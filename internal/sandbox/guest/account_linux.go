package guest

import (
	"cmp"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"allot.sh/allot/internal/sandbox/fault"
)

type account struct {
	syscall.Credential
	home string
}

// lookUpUser reads USER[:GROUP], by name or by number, as images give it.
func lookUpUser(text string) (account, error) {
	name, group, _ := strings.Cut(text, ":")
	name = cmp.Or(name, "0")
	found, err := user.LookupId(name)
	if err != nil {
		found, err = user.Lookup(name)
	}
	if err != nil {
		found = &user.User{Uid: name, Gid: "0", HomeDir: "/"}
	}
	if named, err := user.LookupGroup(group); group != "" && err == nil {
		group = named.Gid
	}
	uid, uidErr := strconv.ParseUint(found.Uid, 10, 32)
	gid, gidErr := strconv.ParseUint(cmp.Or(group, found.Gid), 10, 32)
	if uidErr != nil || gidErr != nil {
		return account{}, fault.Invalid.Errorf("the sandbox has no user %.80q", text)
	}
	return account{syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}, found.HomeDir}, nil
}

// resolve makes a path absolute. One that is relative, or begins with ~, starts at the user's home.
func (a account) resolve(path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	if path == "~" || strings.HasPrefix(path, "~/") {
		path = path[1:]
	}
	return filepath.Join("/", a.home, path)
}
