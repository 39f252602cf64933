package torture

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/caddyidempotency/caddy-idempotency/integration/harness"
)

// What a killed process wrote is still in the kernel's cache, so kill -9 says
// nothing about a power cut. The order of its system calls does.

const tracedRequests = 10

func TestSyncEndsBeforeTheRequestAndTheAnswerLeave(t *testing.T) {
	t.Parallel()
	trace := traceRequests(t, func() string { return harness.Binary(t) })
	if claims, results := trace.synced(t); claims != tracedRequests || results != tracedRequests {
		t.Fatalf("of %d requests, %d claims and %d results were synced in time:\n%v", tracedRequests, claims, results, trace)
	}
}

func TestSyncCheckCatchesUnsyncedWrites(t *testing.T) {
	t.Parallel()
	trace := traceRequests(t, func() string { return unsynced.build(t) })
	if claims, results := trace.synced(t); claims != 0 || results != 0 {
		t.Fatalf("with no syncs, %d claims and %d results passed for synced:\n%v", claims, results, trace)
	}
}

// traceRequests sends requests one at a time, so that each sync is one request's own.
func traceRequests(t *testing.T, binary func() string) trace {
	harness.BadgerOnly(t)
	strace := harness.Need(t, "run `apt-get install strace`", "strace")
	output := filepath.Join(t.TempDir(), "trace")
	backend := harness.StartLedger(t, func(w http.ResponseWriter, r *http.Request) {
		harness.Respond(http.StatusCreated, "entry-for-"+r.Header.Get("Idempotency-Key"))(w, r)
	})
	config := harness.Before(backend, "")
	// -D keeps the proxy as the process that was started. Each sync is held back
	// for 30 ms, so a write that did not wait for it would overtake it.
	config.Binary = writeTemp(t, "traced", `#!/bin/sh
exec "$STRACE" -D -f -y -s 1000 -o "$TRACE" -e trace=mmap,msync,read,write,writev -e inject=msync:delay_enter=30000 "$TRACED" "$@"
`)
	config.Env = []string{"STRACE=" + strace, "TRACE=" + output, "TRACED=" + binary()}
	proxy := harness.Start(t, config)
	for n := range tracedRequests {
		proxy.Client.Post(tracedKey(n), `{"amount":100}`).WantFirst(t, http.StatusCreated)
	}
	proxy.Stop()

	var text []byte
	exit := regexp.MustCompile(fmt.Sprintf(`(?m)^%d +\+\+\+ `, proxy.PID()))
	harness.Eventually(t, "strace has written all", func() bool {
		text, _ = os.ReadFile(output)
		return exit.Match(text)
	})
	return parseTrace(string(text))
}

func tracedKey(n int) string { return fmt.Sprintf("traced-%03d", n) }

// call is a system call, with the lines of the trace on which it began and ended.
type call struct {
	began, ended int
	text         string
}

func (c call) String() string { return fmt.Sprintf("%d-%d %.160s\n", c.began, c.ended, c.text) }

type trace []call

// parseTrace joins the halves of calls that another thread's interrupted.
func parseTrace(text string) (calls trace) {
	unfinished := map[string]call{}
	for n, line := range strings.Split(text, "\n") {
		thread, rest, _ := strings.Cut(line, " ")
		rest = strings.TrimSpace(rest)
		if start, cut := strings.CutSuffix(rest, " <unfinished ...>"); cut {
			unfinished[thread] = call{began: n, text: start}
		} else if _, end, resumed := strings.Cut(rest, " resumed>"); resumed {
			calls = append(calls, call{unfinished[thread].began, n, unfinished[thread].text + end})
		} else {
			calls = append(calls, call{n, n, rest})
		}
	}
	return calls
}

// synced counts the claims and the results that were synced between their cause and their effect.
func (calls trace) synced(t *testing.T) (claims, results int) {
	syncs := calls.logSyncs(t)
	syncedBetween := func(text string) bool {
		in, out := calls.onSocket(t, "read", text), calls.onSocket(t, "write", text)
		return slices.ContainsFunc(syncs, func(sync call) bool { return in.ended < sync.began && sync.ended < out.began })
	}
	for n := range tracedRequests {
		if syncedBetween("Idempotency-Key: " + tracedKey(n)) {
			claims++
		}
		if syncedBetween("entry-for-" + tracedKey(n)) {
			results++
		}
	}
	return claims, results
}

var (
	// Badger's write-ahead log is a mapped file whose name ends in .mem.
	logMapping = regexp.MustCompile(`^mmap\(NULL, (\d+), .*\.mem>, 0\) += (0x[0-9a-f]+)`)
	goodSync   = regexp.MustCompile(`^msync\((0x[0-9a-f]+), (\d+), MS_SYNC\) += 0`)
)

// logSyncs returns the syncs of a whole log that succeeded.
func (calls trace) logSyncs(t *testing.T) (syncs []call) {
	sizes := map[string]string{}
	for _, call := range calls {
		if mapping := logMapping.FindStringSubmatch(call.text); mapping != nil {
			sizes[mapping[2]] = mapping[1]
		} else if sync := goodSync.FindStringSubmatch(call.text); sync != nil && sizes[sync[1]] == sync[2] {
			syncs = append(syncs, call)
		}
	}
	if len(sizes) == 0 {
		t.Fatalf("the trace does not show Badger mapping its log:\n%v", calls)
	}
	return syncs
}

// onSocket returns the first read or write of this text on a socket.
func (calls trace) onSocket(t *testing.T, name, text string) call {
	at := slices.IndexFunc(calls, func(c call) bool {
		return strings.HasPrefix(c.text, name) && strings.Contains(c.text, "<socket:") && strings.Contains(c.text, text)
	})
	if at < 0 {
		t.Fatalf("the trace has no %s of %q:\n%v", name, text, calls)
	}
	return calls[at]
}
