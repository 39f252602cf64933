package badger

import (
	"fmt"
	"os"
	"regexp"
	"testing"
	"time"
)

func TestEachLogIsMappedWithoutReadAhead(t *testing.T) {
	s := mustOpen(t, t.TempDir())
	first := s.logs.current
	for i := 0; s.logs.current == first; i++ {
		confirm(t, s, fmt.Sprint(i), make([]byte, maxInline))
	}
	flags := regexp.MustCompile(`(?s)` + regexp.QuoteMeta(s.logs.path(s.logs.current)) + `\n.*?VmFlags:[^\n]*`)
	for end := time.Now().Add(time.Minute); ; time.Sleep(time.Millisecond) {
		maps, _ := os.ReadFile("/proc/self/smaps")
		if regexp.MustCompile(`VmFlags:.* rr`).Match(flags.Find(maps)) {
			return
		}
		if time.Now().After(end) {
			t.Fatalf("the log's map is %s", flags.Find(maps))
		}
	}
}
