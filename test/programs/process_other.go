//go:build !linux

package programs

import "os/exec"

// dieWithParent does nothing, for want of a parent-death signal.
func dieWithParent(*exec.Cmd) {}
