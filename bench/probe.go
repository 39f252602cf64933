package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
)

// counters is what a server has done since it started.
type counters struct {
	confirmed, pending, replayed, written int
	// stored is the store's own count of confirmed records.
	stored int
}

func (s *server) get(path string) (string, error) {
	response, err := client.Get("http://" + s.admin + path)
	if err != nil {
		return "", err
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		return "", fmt.Errorf("%s answered %s: %s", path, response.Status, body)
	}
	return string(body), err
}

// numberAfter returns the number that follows a name in a text, or 0.
func numberAfter(name, text string) int {
	_, rest, _ := strings.Cut(text, name)
	number, _ := strconv.ParseFloat(append(strings.Fields(rest), "")[0], 64)
	return int(number)
}

func (s *server) proc(file, name string) int {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/%s", s.process.Process.Pid, file))
	return numberAfter(name, string(text))
}

func (s *server) counters() (c counters, err error) {
	c.written = s.proc("io", "\nwrite_bytes:")
	if s.admin == "" {
		return c, nil
	}
	text, err := s.get("/idempotency/stats")
	if err != nil {
		return c, err
	}
	var stats struct{ Records map[string]int }
	if err := json.Unmarshal([]byte(text), &stats); err != nil {
		return c, err
	}
	if unknown := stats.Records["unknown"]; unknown > 0 {
		return c, fmt.Errorf("%s has %d unknown records", s.name, unknown)
	}
	metrics, err := s.get("/metrics")
	c.pending, c.stored, c.confirmed = stats.Records["pending"], stats.Records["confirmed"], stats.Records["confirmed"]
	c.replayed = numberAfter(`decision="replayed",namespace="default"}`, metrics)
	if strings.Contains(s.config, "store postgres") {
		// Its count is an estimate. A forwarded request that is neither pending nor unknown is confirmed.
		c.confirmed = numberAfter(`decision="forwarded",namespace="default"}`, metrics)
	}
	return c, err
}

// settledCounters waits for the requests that wrk left behind.
func (s *server) settledCounters() (counters, error) {
	for last := (counters{pending: 1}); ; time.Sleep(30 * time.Millisecond) {
		now, err := s.counters()
		if err != nil || last.pending+now.pending == 0 && last.confirmed == now.confirmed && last.replayed == now.replayed {
			return now, err
		}
		last = now
	}
}

// ticks is the processor time that the server has used, in hundredths of a second.
func (s *server) ticks() int {
	process, err := procfs.NewProc(s.process.Process.Pid)
	if err != nil {
		return 0
	}
	stat, _ := process.Stat()
	return int(stat.UTime + stat.STime)
}

// awaitQuiet waits out a compaction, which would slow the next server to be measured.
func (s *server) awaitQuiet() {
	for last := -10; s.ticks()-last > 2; time.Sleep(200 * time.Millisecond) {
		last = s.ticks()
	}
}

// profile records the server's CPU for one measurement, if that was asked for.
func (s *server) profile(name string) <-chan error {
	done := make(chan error, 1)
	if *profile == "" || name == "" || s.admin == "" {
		done <- nil
		return done
	}
	go func() {
		data, err := s.get(fmt.Sprint("/debug/pprof/profile?seconds=", int(duration.Seconds())))
		if err == nil {
			err = os.WriteFile(filepath.Join(*profile, regexp.MustCompile(`\W+`).ReplaceAllString(name, "-")+".prof"), []byte(data), 0o644)
		}
		done <- err
	}()
	return done
}

func diskUse(dir string) (bytes int64) {
	_ = fs.WalkDir(os.DirFS(dir), ".", func(path string, _ fs.DirEntry, _ error) error {
		var file syscall.Stat_t
		if syscall.Stat(filepath.Join(dir, path), &file) == nil {
			bytes += file.Blocks * 512
		}
		return nil
	})
	return bytes
}

func (l *lab) printFootprints() {
	fmt.Println("\n| Server | Records | Start | Resident, own | Resident, mapped files | Disk for each record |\n|---|---|---|---|---|---|")
	for _, s := range l.servers {
		if s.process == nil || s.config == "" {
			continue
		}
		c, _ := s.counters()
		fmt.Printf("| %s | %d | %d ms | %d MiB | %d MiB | %d B |\n", s.name, c.stored, s.startup.Milliseconds(),
			s.proc("status", "RssAnon:")>>10, s.proc("status", "RssFile:")>>10, diskUse(cmp.Or(s.store, os.DevNull))/int64(max(c.stored, 1)))
	}
}
