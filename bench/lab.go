package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
)

const (
	directive     = "idempotency {\ncredential {header.Authorization}\n}\n"
	credential    = "Bearer bench"
	encryptionKey = "YmVuY2htYXJrLWtleS10aGF0LWd1YXJkcy1uby1vbmU="
)

// lab is the servers of one run. Each starts when it is first measured.
type lab struct {
	ctx     context.Context
	dir     string
	binary  string
	backend *server
	servers []*server
	runs    int
	port    int
}

type server struct {
	name, addr string
	// admin is set if the server runs the module, and store if that uses Badger.
	admin, store string
	args         []string
	config       string
	prepare      func() error

	process *exec.Cmd
	startup time.Duration
	seeded  bool
}

func newLab(ctx context.Context) (*lab, error) {
	dir, err := os.MkdirTemp("", "idempotency-bench-")
	if err != nil {
		return nil, err
	}
	l := &lab{ctx: ctx, dir: dir, binary: *binary, port: 12000 + os.Getpid()%70*100}
	if l.binary == "" {
		l.binary = filepath.Join(dir, "caddy")
		if output, err := exec.CommandContext(ctx, "go", "build", "-C", "..", "-o", l.binary, "./cmd/caddy").CombinedOutput(); err != nil {
			l.close()
			return nil, fmt.Errorf("%w: %s", err, output)
		}
	}
	l.backend = l.add(&server{name: "backend"})
	l.backend.args = []string{os.Args[0], "backend", l.backend.addr}
	return l, nil
}

func (l *lab) freeAddr() string {
	for {
		l.port++
		addr := fmt.Sprint("127.0.0.1:", l.port)
		if listener, err := net.Listen("tcp", addr); err == nil {
			_ = listener.Close()
			return addr
		}
	}
}

func (l *lab) add(s *server) *server {
	s.addr, l.servers = l.freeAddr(), append(l.servers, s)
	return s
}

func (l *lab) helper(role, store string) *server {
	s := l.add(&server{name: role})
	s.args = []string{os.Args[0], role, s.addr, l.backend.addr, store}
	return s
}

func (l *lab) proxyTo() string {
	return "reverse_proxy " + l.backend.addr + " {\ntransport http {\nkeepalive_idle_conns 1024\nkeepalive_idle_conns_per_host 1024\n}\n}"
}

func (l *lab) badger(name string) string {
	return fmt.Sprintf("store badger {\npath %q\n}", filepath.Join(l.dir, name))
}

func postgresStore(dsn string) string { return fmt.Sprintf("store postgres {\ndsn %q\n}", dsn) }

// caddy adds the binary as a server. With no settings for the app, it is plain Caddy.
func (l *lab) caddy(name, app, site string) *server {
	s, admin := l.add(&server{name: name}), "off"
	if app != "" {
		s.admin, s.store = l.freeAddr(), filepath.Join(l.dir, name)
		admin, app = s.admin, "idempotency {\n"+app+"\n}"
	}
	s.config = fmt.Sprintf("{\nadmin %s\npersist_config off\n%s\n}\nhttp://%s {\nbind 127.0.0.1\n%s\n}\n", admin, app, s.addr, site)
	s.args = []string{l.binary, "run", "--adapter", "caddyfile", "--config", "-"}
	return s
}

func (l *lab) start(s *server) error {
	if s.process != nil {
		return nil
	}
	if s.prepare != nil {
		fmt.Fprintln(os.Stderr, "filling the store, which takes about a minute for each million records")
		if err := s.prepare(); err != nil {
			return err
		}
	}
	log, err := os.Create(filepath.Join(l.dir, s.name+".log"))
	if err != nil {
		return err
	}
	defer func() { _ = log.Close() }()
	process := exec.CommandContext(l.ctx, s.args[0], s.args[1:]...)
	process.Env = append(os.Environ(), "XDG_DATA_HOME="+l.dir, "XDG_CONFIG_HOME="+l.dir)
	process.Stdin, process.Stderr = strings.NewReader(s.config), log
	began := time.Now()
	if err := process.Start(); err != nil {
		return err
	}
	s.process = process
	for time.Since(began) < time.Minute && l.ctx.Err() == nil {
		if s.ready() {
			s.startup = time.Since(began)
			return nil
		}
		time.Sleep(5 * time.Millisecond)
	}
	output, err := os.ReadFile(log.Name())
	return errors.Join(fmt.Errorf("%s did not start: %s", s.name, output), err)
}

func (s *server) ready() bool {
	connection, err := net.Dial("tcp", s.addr)
	if err != nil {
		return false
	}
	_ = connection.Close()
	_, err = s.counters()
	return err == nil
}

func (l *lab) close() {
	for _, s := range l.servers {
		if s.process != nil {
			_ = s.process.Process.Kill()
			_ = s.process.Wait()
		}
	}
	_ = os.RemoveAll(l.dir)
}
