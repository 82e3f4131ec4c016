package jq

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/itchyny/gojq"
)

func evaluate(text string, input Value, options Options) (string, error) {
	e, err := Parse("field", text, options)
	if err != nil {
		return "", err
	}
	results, err := e.All(input)
	return Text(results), err
}

func sample(t testing.TB) Value {
	value, err := From(json.RawMessage(`{"big": 9007199254740993, "jobs": [{"n": 2, "p": 3}, {"p": 4}], "roles": {"b": 1, "a": 2}}`))
	if err != nil {
		t.Fatal(err)
	}
	return value
}

func TestResults(t *testing.T) {
	t.Setenv("SECRET", "hunter2")
	for text, want := range map[string]string{
		" ":                        "[]",
		".big":                     "[9007199254740993]",
		".roles[]":                 "[2,1]",
		".jobs[] | .n * .p":        "[6,4]",
		".missing[]?":              "[]",
		"{$ENV} | .ENV.SECRET":     "[null]",
		"[limit(999; 1, 2)] | add": "[3]",
	} {
		if got, err := evaluate(text, sample(t), Options{NullFactors: true}); got != want || err != nil {
			t.Errorf("%s: got %s, %v; want %s", text, got, err, want)
		}
	}
}

func TestErrorsNameTheFieldAndExpression(t *testing.T) {
	for text, want := range map[string]string{
		".a[":                             "unexpected EOF",
		".a = 1":                          "the operator = is not allowed",
		"[{a: (.b |= 1)}]":                "the operator |= is not allowed",
		`"\(.a //= 1)"`:                   "the operator //= is not allowed",
		"..":                              "the operator .. is not allowed",
		"def f: range(3); f":              "range is not allowed",
		"try del(.a) catch 1":             "del is not allowed",
		"env.HOME":                        "env is not allowed",
		". as {a: $x} | $ENV":             "$ENV is not allowed",
		"if . then input end":             "input is not allowed",
		`import "data" as $d; $d`:         "modules are not allowed",
		`include "library"; .`:            "modules are not allowed",
		`"library" | modulemeta`:          "cannot load module",
		"input_filename":                  "function not defined",
		"gpu":                             "function not defined: gpu/0",
		".jobs[] | .n * .p":               "cannot multiply",
		"0 | while(true; . + 1)":          "gave 1000 results or more",
		"[0 | while(true; .)]":            "did not finish in 10000000 steps",
		"try (def f: f; f) catch \"yes\"": "did not finish within its memory",
		"try until(false; .) catch 1":     "did not finish in 10000000 steps",
		`"4" * 2`:                         `cannot multiply the text "4"`,
		`_multiply("x"; 9)`:               "_multiply is not allowed",
		"-range(3)":                       "range is not allowed",
		"[[1]] | transpose":               "transpose is not allowed",
		"{$__allot_allowance}":            "not allowed",
	} {
		_, err := evaluate(text, sample(t), Options{})
		if got := fmt.Sprint(err); !strings.HasPrefix(got, "field: `"+text+"`: ") || !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %s", text, got, want)
		}
		if errors.Is(err, ErrTooSlow) != strings.Contains(want, "finish") {
			t.Errorf("%s: %v has the wrong cause", text, err)
		}
	}
}

func TestLongAndUnprintableTextIsTamed(t *testing.T) {
	_, err := evaluate(strings.Repeat("(", textLimit+1), nil, Options{})
	if want := "field: `" + strings.Repeat("(", shownLength) + "…`: is longer than 64 KiB"; fmt.Sprint(err) != want {
		t.Errorf("got %v", err)
	}
	_, err = evaluate(`error("one\n\u001btwo" + "`+strings.Repeat("!", 1000)+`")`, nil, Options{})
	if want := "one two" + strings.Repeat("!", messageLength-7) + "…"; fmt.Sprint(err) != want {
		t.Errorf("got %q", err)
	}
}

func TestAnAllowanceEndsWithItsTime(t *testing.T) {
	a := newAllowance(stepLimit, time.Millisecond)
	defer a.cancel()
	<-a.Done()
	if err := a.Err(); !errors.Is(err, ErrTooSlow) || err.Error() != "did not finish in 1ms" {
		t.Errorf("got %v", err)
	}
}

func TestMemoryIsBounded(t *testing.T) {
	doubled := func(start, step string, times int) string { return start + strings.Repeat(" | "+step, times) }
	long, many := doubled(`"x"`, ". + .", 20), doubled("[0]", ". + .", 17)
	for name, text := range map[string]string{
		"text that doubles":          doubled(`"x"`, ". + .", 40),
		"an interpolation":           doubled(`"x"`, `"\(.)\(.)"`, 40),
		"a key":                      long + ` | {"` + strings.Repeat(`\(.)`, 1000) + `": 1}`,
		"escapes":                    doubled(`"\""`, "@json", 40),
		"a call":                     doubled(`"\""`, "tojson", 40),
		"an array that shares":       doubled("0", "[., .]", 60) + " | . == .",
		"an object that shares":      doubled("0", "{a: ., b: .}", 60),
		"a map that shares":          doubled("[0, 0]", ". as $all | map($all)", 60),
		"a number that squares":      doubled("99999999999", ". * .", 60),
		"a separator":                "(" + long + ") as $s | " + many + " | join($s)",
		"a replacement":              "(" + long + `) as $s | $s[:10000] | gsub("x"; $s)`,
		"matches":                    long + ` | [match("(((x)))"; "g")]`,
		"an index":                   "null | setpath([500000000]; 1)",
		"padding":                    "(" + doubled(`"%1000d"`, ". + .", 18) + ") as $f | 0 | strftime($f)",
		"many values":                "(" + long + ") as $s | " + many + ` | map($s + "y") | length`,
		"iterations that are nested": "(" + many + ") as $all | def f: $all[] | f; f",
		"frames":                     "def f: [f]; f",
		"a try":                      "try (" + doubled(`"x"`, ". + .", 40) + ") catch 1",
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := evaluate(text, nil, Options{})
		runtime.ReadMemStats(&after)
		refused := strings.Contains(fmt.Sprint(err), "within its memory") || strings.Contains(fmt.Sprint(err), "so long a number")
		if spent := after.TotalAlloc - before.TotalAlloc; !refused || spent > 3*memoryLimit {
			t.Errorf("%s: got %.200v, having allocated %d MiB", name, err, spent>>20)
		}
	}
}

// FuzzMetersChangeNoResult compares an expression with itself as gojq alone runs it.
func FuzzMetersChangeNoResult(f *testing.F) {
	for _, seed := range []string{
		".jobs[]?.n", ".big[]?", ".jobs[][]", "[.jobs[].p][1:][]", ".roles | keys[0]", `.big | tostring | tonumber?`, `(1, 2) + (10, 20)`, "-(.jobs | length) - 1",
		`{"\(.big)": 1} | .["\(9007199254740993)"]`, `@base64 "a\(.big)"`, `.roles | keys | join("-", "+")`, `"a-b" | sub("(?<x>a)"; "\(.x)!") / "-"`,
		"path(.jobs[] | select(.n) | .p)", "def f: if . < 3 then . + 1 | f end; 0 | f", "def _own(g): g; _own(.roles) * {c: 1}", ".jobs | sort_by(-.p) | map(.p)",
		".jobs[][.missing // \"p\"]", `setpath(["jobs", 2]; 1)`, "def g: 2; g * g",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		got, err := evaluate(text, sample(t), Options{})
		refused := errors.Is(err, ErrTooSlow) || regexp.MustCompile("not allowed|cannot multiply|results or more").MatchString(fmt.Sprint(err))
		query, malformed := gojq.Parse(text)
		if refused || malformed != nil || strings.TrimSpace(text) == "" || regexp.MustCompile("now|builtins|__loc__").MatchString(text) {
			return
		}
		var want []Value
		var failed error
		for results := query.Run(sample(t)); failed == nil; {
			result, more := results.Next()
			if !more {
				break
			}
			want = append(want, result)
			failed, _ = result.(error)
		}
		if (err != nil) != (failed != nil) || err == nil && got != Text(want) && !strings.Contains(got, "cannot multiply") {
			t.Errorf("%s: got %s, %v; want %v", text, got, err, want)
		}
	})
}

func TestKey(t *testing.T) {
	for text, want := range map[string]string{
		".jobs[0].n": "2 <nil>", ".jobs[].p": "gave 2 results, not one", "empty": "gave 0 results", ".none": "gave no value", `""`: "gave no value",
	} {
		e, _ := Parse("field", text, Options{})
		key, err := e.Key(sample(t))
		if got := fmt.Sprintln(key, err); !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %s", text, got, want)
		}
	}
}

func TestSetWritesACopyWherePathsPoint(t *testing.T) {
	original := sample(t)
	e, _ := Parse("field", ".jobs[] | select(.n) | .n", Options{})
	paths, err := e.Paths(original)
	if err != nil || len(paths) != 1 {
		t.Fatalf("got %v, %v", paths, err)
	}
	for value, want := range map[Value]string{7: `{"n":7,"p":3}`, nil: `{"p":3}`} {
		edited, err := Set(original, paths[0], value)
		if got := Text(Get(edited, "jobs", 0)); got != want || err != nil {
			t.Errorf("got %s, %v; want %s", got, err, want)
		}
	}
	if !Equal(original, sample(t)) {
		t.Errorf("the original became %s", Text(original))
	}
}

func FuzzExpressionsLeaveTheirInputAlone(f *testing.F) {
	for _, seed := range []string{
		".jobs[] | .n * .p", ".roles | to_entries[] | .key", `reduce .jobs[] as {$p} (0; . + $p)`, `setpath(["jobs", 0]; 1)`, `"\(.big)"`, ".jobs | sort | .[1:]",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		e, err := Parse("field", text, Options{NullFactors: true})
		if e == nil {
			if err != nil && !strings.HasPrefix(err.Error(), "field: ") {
				t.Errorf("%v does not name the field", err)
			}
			return
		}
		input := sample(t)
		results, _ := e.All(input)
		paths, _ := e.Paths(input)
		if !Equal(input, sample(t)) || max(len(results), len(paths)) >= resultLimit {
			t.Errorf("%d results, and the input became %s", len(results), Text(input))
		}
	})
}
