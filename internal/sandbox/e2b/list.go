package e2b

import (
	"cmp"
	"errors"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"allot.sh/allot/internal/sandbox"
	"allot.sh/allot/internal/sandbox/fault"
	"allot.sh/allot/internal/sandbox/records"
)

const (
	maxPage = 100
	// maxUnpaged bounds the list that has no pages.
	maxUnpaged = 10_000
)

// listPage answers with a page of sandboxes, and a header that leads to the next.
func (a *api) listPage(w http.ResponseWriter, r *http.Request, tenant string) error {
	filter, err := readFilter(r.URL.Query())
	if err != nil {
		return err
	}
	size := filter.Limit
	filter.Limit++
	found, err := a.records.E2BSandboxes(r.Context(), tenant, filter)
	if err != nil {
		return err
	}
	if len(found) > size {
		found = found[:size]
		w.Header().Set("X-Next-Token", found[size-1].Name)
	}
	fault.WriteJSON(w, http.StatusOK, showList(found))
	return nil
}

// listRunning is what clients called before there were pages.
func (a *api) listRunning(w http.ResponseWriter, r *http.Request, tenant string) error {
	metadata, err := readMetadata(r.URL.Query().Get("metadata"))
	if err != nil {
		return err
	}
	filter := records.E2BFilter{Metadata: metadata, Running: true, Now: time.Now(), Descending: true, Limit: maxUnpaged + 1}
	found, err := a.records.E2BSandboxes(r.Context(), tenant, filter)
	if err != nil {
		return err
	}
	if len(found) > maxUnpaged {
		return fault.Invalid.Errorf("more than %d sandboxes are running: list them by GET /v2/sandboxes", maxUnpaged)
	}
	fault.WriteJSON(w, http.StatusOK, showList(found))
	return nil
}

func readFilter(query url.Values) (f records.E2BFilter, err error) {
	f.Now = time.Now()
	if f.Metadata, err = readMetadata(query.Get("metadata")); err != nil {
		return f, err
	}
	if id := query.Get("template"); id != "" {
		if f.Template, err = templateName(id); err != nil {
			return f, err
		}
	}
	if text := query.Get("startedAfter"); text != "" {
		started, err := time.Parse(time.RFC3339, text)
		if err != nil {
			return f, fault.Invalid.Errorf("startedAfter must be a time such as 2030-01-31T12:00:00Z")
		}
		f.After = idPrefix(started)
	}
	for state := range strings.SplitSeq(cmp.Or(strings.Join(query["state"], ","), running+","+paused), ",") {
		if state != running && state != paused {
			return f, fault.Invalid.Errorf("state must be %s or %s, not %.40q", running, paused, state)
		}
		f.Running, f.Paused = f.Running || state == running, f.Paused || state == paused
	}
	err = readPage(query, &f)
	return f, err
}

func readPage(query url.Values, f *records.E2BFilter) error {
	order, last := cmp.Or(query.Get("order"), "desc"), query.Get("nextToken")
	f.Limit, _ = strconv.Atoi(cmp.Or(query.Get("limit"), strconv.Itoa(maxPage)))
	switch {
	case f.Limit < 1 || f.Limit > maxPage:
		return fault.Invalid.Errorf("limit must be from 1 to %d", maxPage)
	case last != "" && !idPattern.MatchString(last):
		return fault.Invalid.Errorf("nextToken must come from the page before")
	case order == "desc":
		f.Descending, f.Before = true, last
	case order == "asc":
		f.After = max(f.After, last)
	default:
		return fault.Invalid.Errorf("order must be asc or desc, not %.40q", order)
	}
	return nil
}

// readMetadata reads a query within the query. Clients escape its names and values once more than that needs.
func readMetadata(text string) (map[string]string, error) {
	pairs, err := url.ParseQuery(text)
	metadata := map[string]string{}
	for name, values := range pairs {
		name, nameErr := url.PathUnescape(name)
		value, valueErr := url.PathUnescape(values[0])
		if metadata[name], err = value, cmp.Or(err, nameErr, valueErr); len(values) > 1 {
			err = errors.New("a name is given twice")
		}
	}
	if err != nil {
		return nil, fault.Invalid.Errorf("cannot read the filter metadata: %v", err)
	}
	return metadata, sandbox.CheckMetadata(metadata)
}
