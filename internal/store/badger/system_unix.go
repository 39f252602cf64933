//go:build unix

package badger

import (
	"golang.org/x/sys/unix"
)

// FreeBytes returns the free space of the disk that holds a path.
func FreeBytes(path string) (int64, error) {
	var disk unix.Statfs_t
	if err := unix.Statfs(path, &disk); err != nil {
		return 0, err
	}
	return int64(disk.Bavail) * int64(disk.Bsize), nil //nolint:unconvert // the types differ between systems
}
