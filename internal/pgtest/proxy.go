package pgtest

import (
	"bytes"
	"net"
	"sync"
	"sync/atomic"
	"testing"
)

// Fault is what a [Proxy] does to a commit.
type Fault int32

// The faults.
const (
	// LoseCommit cuts the connection in place of passing on the COMMIT.
	LoseCommit Fault = iota + 1
	// LoseAcknowledgement cuts the connection once the server has answered the COMMIT.
	LoseAcknowledgement
	// WithholdAcknowledgement drops the answer to the COMMIT, and leaves the connection open.
	WithholdAcknowledgement
)

// These are whole messages of the protocol, or the beginning of one.
var (
	commitMessage = []byte("Q\x00\x00\x00\x0bcommit\x00")
	cancelCode    = []byte{0x04, 0xd2, 0x16, 0x2e}
)

// Proxy passes unencrypted connections on to a server, and breaks them on demand.
type Proxy struct {
	// Addr is its host and port. [Via] puts it into a DSN.
	Addr string

	silent  atomic.Bool
	fault   atomic.Int32
	cancels atomic.Int64
}

// StartProxy runs a proxy before the server until the test ends.
func (s *Server) StartProxy(t testing.TB) *Proxy {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	p := &Proxy{Addr: listener.Addr().String()}
	var running sync.WaitGroup
	ended := make(chan struct{})
	running.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			running.Go(func() { p.serve(client, s.Addr, ended) })
		}
	})
	t.Cleanup(func() {
		_ = listener.Close()
		close(ended)
		running.Wait()
	})
	return p
}

// SetSilent turns a black hole on or off. A connection that lost bytes to it stays silent.
func (p *Proxy) SetSilent(silent bool) { p.silent.Store(silent) }

// BreakNextCommit applies a fault to one commit.
func (p *Proxy) BreakNextCommit(fault Fault) { p.fault.Store(int32(fault)) }

// Cancels returns how many cancel requests have come.
func (p *Proxy) Cancels() int64 { return p.cancels.Load() }

func (p *Proxy) serve(client net.Conn, serverAddr string, ended <-chan struct{}) {
	defer func() { _ = client.Close() }()
	server, err := net.Dial("tcp", serverAddr)
	if err != nil {
		return
	}
	defer func() { _ = server.Close() }()

	var fault atomic.Int32
	broken := make(chan struct{}, 2)
	go p.pump(server, client, broken, func(data []byte) (pass, stay bool) {
		if len(data) >= 8 && bytes.Equal(data[4:8], cancelCode) {
			p.cancels.Add(1)
		}
		if bytes.Equal(data, commitMessage) {
			fault.Store(p.fault.Swap(0))
		}
		return true, Fault(fault.Load()) != LoseCommit
	})
	go p.pump(client, server, broken, func([]byte) (pass, stay bool) {
		return fault.Load() == 0, Fault(fault.Load()) != LoseAcknowledgement
	})
	select {
	case <-broken:
	case <-ended:
	}
}

// pump copies what inspect lets pass, for as long as it lets the connection stay.
func (p *Proxy) pump(to, from net.Conn, broken chan<- struct{}, inspect func([]byte) (pass, stay bool)) {
	defer func() { broken <- struct{}{} }()
	buffer := make([]byte, 64<<10)
	for lost := false; ; {
		n, err := from.Read(buffer)
		if err != nil {
			return
		}
		pass, stay := inspect(buffer[:n])
		if !stay {
			return
		}
		if lost = lost || !pass || p.silent.Load(); lost {
			continue
		}
		if _, err := to.Write(buffer[:n]); err != nil {
			return
		}
	}
}
