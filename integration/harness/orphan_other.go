//go:build !linux

package harness

import "os/exec"

// DieWithTest does nothing here: only Linux can tie a child to its parent.
func DieWithTest(*exec.Cmd) {}
