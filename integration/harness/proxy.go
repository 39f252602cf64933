package harness

import (
	"bytes"
	"fmt"
	"io"
	"math"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

// Proxy is one Caddy, with its own directory and store. Requests may be sent
// from any goroutine; start, stop and reload it from one at a time.
type Proxy struct {
	Addr, URL, AdminAddr string
	// Dir holds the Caddyfile, the log, and the Badger store at StorePath.
	Dir, StorePath string
	// DSN is set if the proxy has a PostgreSQL store of its own.
	DSN string
	// Client sends requests over HTTP/1.1. It never retries by itself.
	Client *Client

	t       testing.TB
	admin   *Client
	config  Config
	process *exec.Cmd
	exited  chan struct{}
}

// New prepares a proxy, which is killed when the test ends, but does not start it.
func New(t testing.TB) *Proxy {
	t.Helper()
	p := &Proxy{t: t, Addr: FreeAddr(t), AdminAddr: FreeAddr(t), Dir: t.TempDir()}
	p.URL, p.StorePath = "http://"+p.Addr, filepath.Join(p.Dir, "store")
	p.Client, p.admin = p.NewClient(HTTP1), p.NewClient(HTTP1)
	t.Cleanup(func() {
		p.Kill()
		if log := p.Log(); t.Failed() {
			t.Logf("the end of the proxy's log:\n%s", log[max(0, len(log)-6000):])
		}
	})
	return p
}

// Start runs a new proxy.
func Start(t testing.TB, config Config) *Proxy {
	t.Helper()
	p := New(t)
	if err := p.Run(config); err != nil {
		t.Fatal(err)
	}
	return p
}

// Configure writes the Caddyfile, and returns its path.
func (p *Proxy) Configure(config Config) string {
	p.t.Helper()
	p.config = config
	path := filepath.Join(p.Dir, "Caddyfile")
	if err := os.WriteFile(path, []byte(p.caddyfile(&config)), 0o600); err != nil {
		p.t.Fatal(err)
	}
	return path
}

// Command returns a caddy command with the proxy's environment.
func (p *Proxy) Command(args ...string) *exec.Cmd {
	command := exec.Command(p.binary(), args...)
	command.Dir = p.Dir
	command.Env = append(append(os.Environ(),
		"XDG_DATA_HOME="+p.Dir, "XDG_CONFIG_HOME="+p.Dir, "CADDY_ADMIN="+p.AdminAddr,
		"PROXY_ADDR="+p.Addr, "ADMIN_ADDR="+p.AdminAddr, "STORE_PATH="+p.StorePath), p.config.Env...)
	DieWithTest(command)
	return command
}

// Run starts the process, and waits until it serves. If it exits instead, the error holds its output.
func (p *Proxy) Run(config Config) error {
	p.t.Helper()
	path := p.Configure(config)
	log, err := os.OpenFile(p.logPath(), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer func() { _ = log.Close() }()
	earlier, err := log.Stat()
	if err != nil {
		return err
	}
	process, exited := p.Command("run", "--config", path), make(chan struct{})
	process.Stdout, process.Stderr = log, log
	if err := process.Start(); err != nil {
		return err
	}
	p.process, p.exited = process, exited
	go func() {
		_ = process.Wait()
		close(exited)
	}()

	Eventually(p.t, "the proxy starts", func() bool {
		return !p.Running() || strings.Contains(p.logFrom(earlier.Size()), "serving initial configuration")
	})
	if !p.Running() {
		return fmt.Errorf("the proxy exited: %s", p.logFrom(earlier.Size()))
	}
	return nil
}

// Running reports whether the process is alive.
func (p *Proxy) Running() bool {
	select {
	case <-p.exited:
		return false
	default:
		return p.process != nil
	}
}

// PID returns the process's id.
func (p *Proxy) PID() int { return p.process.Process.Pid }

// Kill is kill -9.
func (p *Proxy) Kill() { p.signal(syscall.SIGKILL) }

// Stop ends the process cleanly, and waits for it. The test fails if it does not end.
func (p *Proxy) Stop() { p.signal(syscall.SIGTERM) }

func (p *Proxy) signal(signal syscall.Signal) {
	if !p.Running() {
		return
	}
	_ = p.process.Process.Signal(signal)
	select {
	case <-p.exited:
	case <-time.After(patience):
		p.t.Errorf("the proxy still runs %v after the signal %q", patience, signal)
		_ = p.process.Process.Kill()
		<-p.exited
	}
}

// Restart kills the process if it runs, and starts it with the same config.
func (p *Proxy) Restart() {
	p.t.Helper()
	p.Kill()
	p.MustRun(p.config)
}

// MustRun is Run for a config that must start.
func (p *Proxy) MustRun(config Config) {
	p.t.Helper()
	if err := p.Run(config); err != nil {
		p.t.Fatal(err)
	}
}

func (p *Proxy) logPath() string { return filepath.Join(p.Dir, "caddy.log") }

// Log returns all that the proxy has written, over all its runs.
func (p *Proxy) Log() string { return p.logFrom(0) }

func (p *Proxy) logFrom(offset int64) string {
	file, err := os.Open(p.logPath())
	if err != nil {
		return ""
	}
	defer func() { _ = file.Close() }()
	var text bytes.Buffer
	_, _ = text.ReadFrom(io.NewSectionReader(file, offset, math.MaxInt64-offset))
	return text.String()
}

// Admin calls the admin endpoint.
func (p *Proxy) Admin(method, path, body string) Reply {
	request, err := http.NewRequest(method, "http://"+p.AdminAddr+path, strings.NewReader(body))
	if err != nil {
		return Reply{Err: err}
	}
	return p.admin.Do(request)
}
