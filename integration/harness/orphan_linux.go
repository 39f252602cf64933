package harness

import (
	"os/exec"
	"syscall"
)

// DieWithTest ends a command if the test process is killed.
func DieWithTest(command *exec.Cmd) {
	command.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
}
