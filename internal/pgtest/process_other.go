//go:build !linux

package pgtest

import "os/exec"

// Elsewhere, tests must not run as root, and only their clean-ups end the children.

func confine(*exec.Cmd) {}

func handOver(string) error { return nil }
