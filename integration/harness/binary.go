// Package harness runs the real binary as a subprocess, before a backend that
// counts executions. Everything listens on loopback, on ports chosen at run time.
//
// Tests use the Badger store, or PostgreSQL when TEST_STORE=postgres.
package harness

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/caddyidempotency/caddy-idempotency/internal/pgtest"
)

var scratch string

// Main runs a package's tests, and cleans up after them. Call it from TestMain.
func Main(m *testing.M) int {
	var err error
	if scratch, err = os.MkdirTemp("", "idempotency-test-"); err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	defer func() { _ = os.RemoveAll(scratch) }()
	return pgtest.Main(m)
}

// Root returns the checkout's top directory.
func Root() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(file), "..", "..")
}

// Build compiles cmd/caddy with extra flags for go build, and returns its path.
func Build(name string, flags ...string) (string, error) {
	// Listing the source tells go test that a cached result depends on it.
	for _, dir := range []string{"caddymodule", "cmd", "internal"} {
		if err := filepath.WalkDir(filepath.Join(Root(), dir), func(_ string, _ fs.DirEntry, err error) error { return err }); err != nil {
			return "", err
		}
	}
	path := filepath.Join(scratch, name)
	build := exec.Command("go", append(append([]string{"build", "-ldflags=-s -w", "-o", path}, flags...), "./cmd/caddy")...)
	build.Dir = Root()
	if output, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("%w\n%s", err, output)
	}
	return path, nil
}

var binary = sync.OnceValues(func() (string, error) {
	if path := os.Getenv("TEST_BINARY"); path != "" {
		return path, nil
	}
	return Build("caddy")
})

// Binary returns the path of cmd/caddy, built once, or else TEST_BINARY.
func Binary(t testing.TB) string {
	t.Helper()
	path, err := binary()
	if err != nil {
		t.Fatal(err)
	}
	return path
}

// Need returns the path of the first of these programs that is installed.
// With none it skips the test, or fails it if CI=true.
func Need(t testing.TB, howToGet string, names ...string) string {
	t.Helper()
	for _, name := range names {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	Unavailable(t, names[0]+" is not installed: "+howToGet)
	return ""
}

// Unavailable skips a test that lacks something, or fails it if CI=true.
func Unavailable(t testing.TB, why string) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatal(why)
	}
	t.Skip(why)
}

// patience is far above any wait that a test expects, even on a busy machine.
const patience = 60 * time.Second

// Eventually waits until a condition holds.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for end := time.Now().Add(patience); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(end) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}
