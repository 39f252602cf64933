package verify

import (
	"fmt"
	"net/http"
	"strings"
)

const separators = ", \t"

// listHeader returns all the lines of a header as one list.
func listHeader(header http.Header, name string) (string, error) {
	list := strings.Join(header.Values(name), ",")
	if list == "" {
		return "", fmt.Errorf("the %s header is missing", name)
	}
	return list, nil
}

// singleHeader refuses a repeated header. The signature covers one line, and a
// key built from all of them would make a captured delivery look new.
func singleHeader(header http.Header, name string) (string, error) {
	if len(header.Values(name)) > 1 {
		return "", fmt.Errorf("the %s header was sent more than once", name)
	}
	return listHeader(header, name)
}

// cutItem splits the first item from a list. An item ends at a comma or a space,
// though its prefix may hold either.
func cutItem(list, prefix string) (item, rest string, prefixed bool) {
	list, prefixed = strings.CutPrefix(strings.TrimLeft(list, separators), prefix)
	if prefixed {
		list = strings.TrimLeft(list, " ")
	}
	if end := strings.IndexAny(list, separators); end >= 0 {
		return list[:end], list[end+1:], prefixed
	}
	return list, "", prefixed
}

// findSignatures skips what it does not understand, since senders list other
// versions beside ours. It stops as soon as there are too many.
func findSignatures(list, prefix string, decode func(string) ([]byte, error)) [][]byte {
	var signatures [][]byte
	for list != "" && len(signatures) <= maxSignatures {
		item, rest, prefixed := cutItem(list, prefix)
		list = rest
		if !prefixed {
			continue
		}
		if signature, err := decode(item); err == nil && len(signature) > 0 {
			signatures = append(signatures, signature)
		}
	}
	return signatures
}
