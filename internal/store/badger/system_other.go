//go:build !unix

package badger

import "errors"

// FreeBytes is never called here: the store refuses to open.
func FreeBytes(string) (int64, error) { return 0, errors.ErrUnsupported }
