package table

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
)

const clean = "name,net_weight,note\ncafé,0.5,\ntea,1250,dry\n"

// weights reads a table and describes each row as name=weight.
func weights(r io.Reader) ([]string, error) {
	t, err := Read("t.csv", r, "name", "net_weight")
	if err != nil {
		return nil, err
	}
	var rows []string
	for row := range t.Rows() {
		rows = append(rows, row.Name("name")+"="+plain(row.Number("net_weight", 0, 1e7)))
		if err := row.Err(); err != nil {
			return nil, err
		}
	}
	return rows, nil
}

func TestSavedFilesReadLikeCleanOnes(t *testing.T) {
	encoded := func(e encoding.Encoding) string {
		text, err := e.NewEncoder().String(clean)
		if err != nil {
			t.Fatal(err)
		}
		return text
	}
	for name, text := range map[string]string{
		"clean":            clean,
		"BOM":              "\ufeff" + clean,
		"UTF-16 LE":        encoded(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)),
		"UTF-16 BE":        encoded(unicode.UTF16(unicode.BigEndian, unicode.UseBOM)),
		"CRLF":             strings.ReplaceAll(clean, "\n", "\r\n"),
		"CR":               strings.ReplaceAll(clean, "\n", "\r"),
		"no final newline": strings.TrimSpace(clean),
		"tabs":             "note\tname\tnet_weight\n\tcafé\t0.5\ndry\ttea\t1250\n",
		"semicolons":       "sep=;\nname;net_weight\ncafé;0,5\ntea;1.250\n",
		"thousands":        "name,net_weight\ncafé,.5\ntea,\"1,250\"\n",
		"exponents":        "name,net_weight\ncafé,5E-01\ntea,1.25E+03\n",
		"headings":         "Net Weight, \"NAME\"\n0.5 , café\n1250 , \"tea\"\n",
		"title":            "Stock by \"name\", May,,\n\n" + clean,
		"comments":         "# name,net_weight\n" + strings.Replace(clean, "tea", "# a 5\" tin\ntea", 1),
		"blank rows":       strings.ReplaceAll(clean, "\n", "\n,,\n \n\n"),
		"repeated header":  strings.Replace(clean, "tea", "Name,Net Weight,Note\ntea", 1),
		"Markdown fence":   "```csv\n" + clean + "```\n",
		"ragged ends":      "name,net_weight,note\ncafé,0.5\ntea,1250,dry,,\n",
	} {
		got, err := weights(strings.NewReader(text))
		if want := []string{"café=0.5", "tea=1250"}; err != nil || !slices.Equal(got, want) {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
}

func TestAColumnSettlesItsOwnDecimalMark(t *testing.T) {
	for _, test := range []struct{ separator, number, other, want string }{
		{",", "1.234", "7", "1.234"},
		{",", "1,234", "7", "ambiguous"},
		{",", "1,234", "1,000,000", "1234"},
		{"\t", "1.234", "7", "1.234"},
		{";", "1.234", "7", "ambiguous"},
		{";", "1,234", "7", "ambiguous"},
		{";", "1.234", "0.5", "1.234"},
		{";", "1,234", "0,5", "1.234"},
		{";", "1.234", "0,5", "1234"},
		{";", "0,234", "7", "0.234"},
		{";", "1\u00a0234,5", "7", "1234.5"},
	} {
		text := fmt.Sprintf("name%[1]snet_weight\na%[1]s\"%[2]s\"\nb%[1]s\"%[3]s\"\n", test.separator, test.number, test.other)
		got, err := weights(strings.NewReader(text))
		if err != nil && strings.Contains(err.Error(), errAmbiguous.Error()) {
			got = []string{"a=ambiguous"}
		}
		if len(got) == 0 || got[0] != "a="+test.want {
			t.Errorf("%q: got %q, %v; want %s", text, got, err, test.want)
		}
	}
}

func TestErrorsSayWhere(t *testing.T) {
	const start = "Title\nname,net_weight\n\n# note\n"
	for text, want := range map[string]string{
		"":                             "the file is empty",
		"name,net_weight\ncaf\xe9,1\n": "line 2, column 4: not valid text",
		"PK\x03\x04\x00":               "line 1, column 5: a zero byte, so this is not a text file",
		"a,b\n":                        "found no header with the columns name, net_weight",
		"\nname,weight\n":              "line 2: the header lacks net_weight",
		"name,net_weight,Name\n":       `line 1: there are two columns named "name"`,
		start + "a,NaN":                `line 5, column net_weight: "NaN" is not a number`,
		start + "a,Inf":                `line 5, column net_weight: "Inf" is not a number`,
		start + "a,0x10":               `line 5, column net_weight: "0x10" is not a number`,
		start + "a,-1":                 `line 5, column net_weight: "-1" is not between 0 and 10000000`,
		start + "a,1e999":              `line 5, column net_weight: "1e999" is not between`,
		start + "a,":                   `line 5, column net_weight: is empty`,
		start + "a":                    `line 5, column net_weight: the row ends before this column`,
		start + "a,0,5":                `line 5, column 3: the header has only 2 columns`,
		start + "a,\"1\nb,2":           `line 5, column net_weight: extraneous or missing "`,
		start + ",1":                   `line 5, column name: is empty`,
		start + "\x1b[2J,1":            `line 5, column name: "\x1b[2J" has an unprintable character`,

		start + strings.Repeat("a", 254) + ",1": `line 5, column name: is longer than 253 bytes`,
	} {
		if _, err := weights(strings.NewReader(text)); err == nil || !strings.HasPrefix(err.Error(), "t.csv: "+want) {
			t.Errorf("%q: got %v, want %s", text, err, want)
		}
	}
}

type endless struct{}

func (endless) Read(p []byte) (int, error) { return len(p), nil }

func TestEndlessInputIsRefused(t *testing.T) {
	if _, err := weights(endless{}); err == nil || !strings.Contains(err.Error(), "larger than the limit") {
		t.Errorf("got %v", err)
	}
}

func FuzzTable(f *testing.F) {
	for _, seed := range []string{clean, "name;net_weight\na;1,234\nb;\"", "\xff\xfen\x00", "name|net_weight|\x1b\na|1|\"x\"y"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		rows, err := weights(strings.NewReader(text))
		if err != nil && !strings.HasPrefix(err.Error(), "t.csv: ") {
			t.Errorf("the error does not name the file: %v", err)
		}
		if shown := fmt.Sprint(rows, err); !printable(shown) {
			t.Errorf("not fit for a terminal: %q", shown)
		}
	})
}
