package manual

import (
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
)

var repository = os.DirFS("../..")

// page is a Markdown file, split into prose and examples.
type page struct {
	path   string   // from the root of the repository
	prose  []string // by line; empty inside code blocks
	blocks []block
}

// block is a yaml block.
type block struct {
	line int
	text string
}

var fence = regexp.MustCompile("^( *)(`{3,})(\\w*)")

func readPage(files fs.FS, name string) (page, error) {
	text, err := fs.ReadFile(files, name)
	p := page{path: name}
	var indent, ticks, language string // of the open block
	for line := range strings.Lines(string(text)) {
		p.prose = append(p.prose, "")
		switch match := fence.FindStringSubmatch(line); {
		case ticks == "" && match == nil:
			p.prose[len(p.prose)-1] = strings.TrimSpace(line)
		case ticks == "":
			if indent, ticks, language = match[1], match[2], match[3]; language == "yaml" {
				p.blocks = append(p.blocks, block{line: len(p.prose)})
			}
		case strings.TrimSpace(line) == ticks:
			ticks = ""
		case language == "yaml":
			p.blocks[len(p.blocks)-1].text += strings.TrimPrefix(line, indent)
		}
	}
	if ticks != "" {
		err = fmt.Errorf("%s: a code block is never closed", name)
	}
	return p, err
}

// allPages returns the pages at the root and those under docs/.
func allPages(t *testing.T) (pages []page) {
	t.Helper()
	err := fs.WalkDir(repository, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
		case entry.IsDir() && name != "." && !strings.HasPrefix(name, "docs"):
			return fs.SkipDir
		case path.Ext(name) == ".md":
			var p page
			p, err = readPage(repository, name)
			pages = append(pages, p)
		}
		return err
	})
	if err != nil || len(pages) == 0 {
		t.Fatalf("found %d pages: %v", len(pages), err)
	}
	return pages
}

var (
	link       = regexp.MustCompile(`\]\(([^)\s]+)[^)]*\)|(?:src|href)="([^"]+)"|^\[[^\]]+\]: (\S+)`)
	inlineCode = regexp.MustCompile("`[^`]*`")
	heading    = regexp.MustCompile(`^#+ (.*)`)
	unanchored = regexp.MustCompile(`\]\([^)]*\)|[^\pL\pN _-]`)
)

// anchors returns the fragments that GitHub gives the page's headings.
func (p page) anchors() (anchors []string) {
	seen := map[string]int{}
	for _, line := range p.prose {
		if match := heading.FindStringSubmatch(line); match != nil {
			anchor := strings.ReplaceAll(unanchored.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-")
			if seen[anchor]++; seen[anchor] > 1 {
				anchor = fmt.Sprint(anchor, "-", seen[anchor]-1)
			}
			anchors = append(anchors, anchor)
		}
	}
	return anchors
}

func (p page) brokenLinks(files fs.FS) (faults []string) {
	for i, line := range p.prose {
		for _, match := range link.FindAllStringSubmatch(inlineCode.ReplaceAllString(line, ""), -1) {
			if err := p.follow(files, strings.Join(match[1:], "")); err != nil {
				faults = append(faults, fmt.Sprintf("%s:%d: %v", p.path, i+1, err))
			}
		}
	}
	return faults
}

func (p page) follow(files fs.FS, target string) error {
	address, err := url.Parse(target)
	if err != nil || address.IsAbs() {
		return err
	}
	name := p.path
	if address.Path != "" {
		name = path.Join(path.Dir(p.path), address.Path)
	}
	if _, err := fs.Stat(files, name); err != nil {
		return fmt.Errorf("%s does not exist", name)
	}
	if address.Fragment == "" || path.Ext(name) != ".md" {
		return nil
	}
	other, err := readPage(files, name)
	if err == nil && !slices.Contains(other.anchors(), address.Fragment) {
		err = fmt.Errorf("%s has no heading #%s", name, address.Fragment)
	}
	return err
}

func TestLinksResolve(t *testing.T) {
	for _, p := range allPages(t) {
		for _, fault := range p.brokenLinks(repository) {
			t.Error(fault)
		}
	}
}

func TestBrokenLinksAndExamplesAreFound(t *testing.T) {
	files := fstest.MapFS{
		"README.md": {Data: []byte("# Run `allot up`, now\n## Limits\n## Limits\n")},
		"docs/a.md": {Data: []byte(strings.ReplaceAll(`# A
[fine](../README.md#run-allot-up-now) [too](../README.md#limits-1) [self](#a) [outside](https://example.com/x) '[code](x)'
[gone](b.md) [renamed](../README.md#limit) <img src="c.png">
'''yml
[no link](x)
'''
- In a list:
  '''yaml
  a: 1
  '''
`, "'", "`"))},
	}
	p, err := readPage(files, "docs/a.md")
	want := []string{"docs/a.md:3: docs/b.md does not exist", "docs/a.md:3: README.md has no heading #limit", "docs/a.md:3: docs/c.png does not exist"}
	if got := p.brokenLinks(files); err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q and %v, want %q", got, err, want)
	}
	if !slices.Equal(p.blocks, []block{{8, "a: 1\n"}}) {
		t.Errorf("got the examples %v", p.blocks)
	}
}
