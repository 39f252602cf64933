package badger

import (
	"os"

	"golang.org/x/sys/unix"
)

// cacheInSmallPages reads a new log into the page cache before Badger touches it.
//
// Left alone, Linux answers faults on the log's memory map with ever larger
// folios, and every sync writes a whole one: megabytes, for a few records.
// Pages that are asked for in advance come one by one. It is only advice, so a
// failure changes nothing.
func cacheInSmallPages(path string) {
	log, err := os.Open(path)
	if err != nil {
		return
	}
	defer func() { _ = log.Close() }()
	const step = 128 << 10 // the kernel reads no more than its read-ahead at a time
	_ = unix.Fadvise(int(log.Fd()), 0, 0, unix.FADV_DONTNEED)
	for offset := int64(0); offset < memTableSize+maxBatchSize; offset += step {
		_ = unix.Fadvise(int(log.Fd()), offset, step, unix.FADV_WILLNEED)
	}
}
