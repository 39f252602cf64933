package pgtest

import (
	"os"
	"os/exec"
	"syscall"
)

// nobody runs the servers in place of root, which they refuse.
const nobody = 65534

// confine makes a child unprivileged, and ends it when the test process dies.
func confine(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if os.Geteuid() == 0 {
		cmd.SysProcAttr.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
	}
}

// handOver gives a file to the user that children run as.
func handOver(path string) error {
	if os.Geteuid() != 0 {
		return nil
	}
	return os.Chown(path, nobody, nobody)
}
