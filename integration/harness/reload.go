package harness

import (
	"fmt"

	"github.com/prometheus/procfs"
)

// Reload runs `caddy reload --force`, and waits until only the new config takes
// connections. If the config is refused, the earlier one stays.
func (p *Proxy) Reload(config Config) error {
	p.t.Helper()
	earlier := p.config
	output, err := p.Command("reload", "--force", "--address", p.AdminAddr, "--config", p.Configure(config)).CombinedOutput()
	// Caddy closes the old sockets in the background, and drops a connection that reaches one late.
	// It replaces the admin endpoint's even when it refuses the config.
	Eventually(p.t, "the old config stops listening", func() bool { return !p.listensTwice() })
	if err != nil {
		p.Configure(earlier)
		return fmt.Errorf("%w: %s", err, output)
	}
	return nil
}

// listensTwice reports whether two sockets share one of the proxy's addresses. Only Linux tells.
func (p *Proxy) listensTwice() bool {
	const listening = 0x0A // TCP_LISTEN
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		return false
	}
	sockets, err := proc.NetTCP() //nolint:staticcheck // netlink is quicker, but would be a dependency for one test helper
	if err != nil {
		p.t.Fatal(err)
	}
	listeners := map[string]int{}
	for _, socket := range sockets {
		if socket.St == listening {
			listeners[fmt.Sprint(socket.LocalAddr, ":", socket.LocalPort)]++
		}
	}
	return listeners[p.Addr] > 1 || listeners[p.AdminAddr] > 1
}
