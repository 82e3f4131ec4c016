package guest

import (
	"net/http"
	"strconv"

	"allot.sh/allot/internal/sandbox/fault"
)

// nameParameter returns a name that the caller has made up, if there is one.
func nameParameter(r *http.Request, key string) (string, error) {
	name := r.URL.Query().Get(key)
	if len(name) > maxName {
		return "", fault.Invalid.Errorf("%s is longer than %d bytes", key, maxName)
	}
	return name, nil
}

func numberParameter(r *http.Request, key string, usual, least int64) (int64, error) {
	text := r.URL.Query().Get(key)
	if text == "" {
		return usual, nil
	}
	number, err := strconv.ParseInt(text, 10, 64)
	if err != nil || number < least {
		return 0, fault.Invalid.Errorf("%s must be a whole number from %d, not %.40q", key, least, text)
	}
	return number, nil
}

func flagParameter(r *http.Request, key string) (bool, error) {
	text := r.URL.Query().Get(key)
	set, err := strconv.ParseBool(text)
	if err != nil && text != "" {
		return false, fault.Invalid.Errorf("%s must be true or false, not %.40q", key, text)
	}
	return set, nil
}

// done ends a handler that has nothing to say unless it failed.
func done(w http.ResponseWriter, err error) error {
	if err == nil {
		w.WriteHeader(http.StatusNoContent)
	}
	return err
}
