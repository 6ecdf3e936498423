package controlplane

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/certlet/certlet/test/programs"
)

const (
	pollInterval = 50 * time.Millisecond
	// readyTimeout allows for a busy machine; a start takes a few seconds.
	readyTimeout = 2 * time.Minute
	tailLines    = 20
)

// A component is one program of the control plane.
type component struct {
	program programs.Program
	dir     string
	args    []string
	// ready returns why the program is not ready, or nil.
	ready func(context.Context) error

	mu      sync.Mutex
	process *programs.Process
}

// start runs the program, afresh if it is running, and waits until it is ready.
func (c *component) start(ctx context.Context) error {
	path, err := c.program.Path(ctx)
	if err != nil {
		return err
	}
	if err := c.replaceProcess(path); err != nil {
		return fmt.Errorf("starting %s: %w", c.program, err)
	}
	return c.await(ctx)
}

// replaceProcess stops the previous process, if there is one, to free its ports.
func (c *component) replaceProcess(path string) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.process != nil {
		c.process.Stop()
	}
	process, err := programs.Start(exec.Command(path, c.args...), filepath.Join(c.dir, string(c.program)+".log"))
	if err != nil {
		return err
	}
	c.process = process
	return nil
}

func (c *component) current() *programs.Process {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.process
}

func (c *component) kill() {
	if process := c.current(); process != nil {
		process.Kill()
	}
}

// await returns once the program is ready, or else explains with its log.
func (c *component) await(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, readyTimeout)
	defer cancel()
	process := c.current()
	for {
		err := c.ready(ctx)
		if err == nil {
			return nil
		}
		select {
		case <-process.Done():
			return fmt.Errorf("%s exited (%w); its log ends:\n%s", c.program, process.Wait(), tail(process.Log()))
		case <-ctx.Done():
			return fmt.Errorf("%s is not ready (%w): %w; its log ends:\n%s", c.program, err, ctx.Err(), tail(process.Log()))
		case <-time.After(pollInterval):
		}
	}
}

func tail(log string) string {
	lines := strings.Split(strings.TrimSpace(log), "\n")
	return strings.Join(lines[max(0, len(lines)-tailLines):], "\n")
}
