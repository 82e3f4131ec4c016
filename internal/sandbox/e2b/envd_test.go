package e2b

import "testing"

func TestPathsStartWhereCommandsDo(t *testing.T) {
	for _, c := range []struct{ dir, home, user, path, want string }{
		{path: "", want: "."},
		{path: "a", want: "./a"},
		{dir: "/app", path: "", want: "/app"},
		{dir: "/app", path: "a/", want: "/app/a/"},
		{dir: "/app", path: "/a", want: "/a"},
		{dir: "/app", path: "~a", want: "/app/~a"},
		{dir: "/app", path: "~/a", want: "./a"},
		{dir: "/app", home: "/home/user", path: "~/a", want: "/home/user/a"},
		{home: "/home/user", path: "a", want: "/home/user/a"},
		{dir: "/app", home: "/home/user", user: "ada", path: "", want: "/app"},
		{dir: "/app", home: "/home/user", user: "ada", path: "a", want: "a"},
		{dir: "/app", home: "/home/user", user: "ada", path: "~", want: "."},
	} {
		var call call
		call.sandbox.Template.Dir, call.sandbox.Template.Env, call.guest.User = c.dir, map[string]string{"HOME": c.home}, c.user
		if got := call.locate(c.path); got != c.want {
			t.Errorf("%+v gives %q", c, got)
		}
	}
}
