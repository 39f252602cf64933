package badger

import "golang.org/x/sys/windows"

func freeBytes(path string) (int64, error) {
	name, err := windows.UTF16PtrFromString(path)
	if err != nil {
		return 0, err
	}
	var free uint64
	err = windows.GetDiskFreeSpaceEx(name, &free, nil, nil)
	return int64(free), err
}

// usedBytes is a log's full size: logs are not sparse here.
func usedBytes(string) int64 { return memTableSize }

// syncDir has nothing to do: syncing a file covers its name here.
func syncDir(string) error { return nil }
