package inert

import "testing"

func TestTextStaysText(t *testing.T) {
	for _, c := range []struct{ got, want string }{
		{Terminal("a\x1b[2Jb\nc\u202ed"), "a\ufffd[2Jb\nc\ufffdd"},
		{Line("a \nb\tc\rd"), "a b c\ufffdd"},
		{Cell("=1+1"), "'=1+1"},
		{Cell("\t@SUM(A1)"), "'\t@SUM(A1)"},
		{Cell("a-b"), "a-b"},
	} {
		if c.got != c.want {
			t.Errorf("got %q, want %q", c.got, c.want)
		}
	}
}
