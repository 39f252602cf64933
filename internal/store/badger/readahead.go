package badger

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// logWatch notices when Badger starts a new log. Only the writer uses it.
type logWatch struct {
	dir string
	// current is the number of the newest log.
	current int
	// unchecked is how many bytes were written since the last look.
	unchecked int
}

func (l *logWatch) start(dir string) {
	l.dir = dir
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if name, isLog := strings.CutSuffix(entry.Name(), ".mem"); isLog {
			number, _ := strconv.Atoi(name)
			l.current = max(l.current, number)
		}
	}
	go useSmallPages(l.path(l.current))
}

func (l *logWatch) path(number int) string {
	return filepath.Join(l.dir, fmt.Sprintf("%05d.mem", number))
}

func (l *logWatch) wrote(size int) {
	if l.unchecked += size; l.unchecked < 64<<10 {
		return
	}
	l.unchecked = 0
	if next := l.path(l.current + 1); exists(next) {
		l.current++
		go useSmallPages(next)
	}
}
