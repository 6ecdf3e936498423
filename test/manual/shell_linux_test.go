package manual

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/certlet/certlet/test/rig"
)

// commandTimeout is far more than any command takes, and less than certlet's own --timeout.
const commandTimeout = 4 * time.Minute

// shell is one bash for a whole page, so that variables and the present folder last from one command to the next.
type shell struct {
	t        *testing.T
	home     string
	files    string
	pid      int
	input    io.Writer
	statuses *bufio.Scanner
}

// startShell starts bash in home, with only this environment.
func startShell(t *testing.T, home string, environment []string) *shell {
	cmd := exec.Command("bash", "--noprofile", "--norc", "-o", "pipefail")
	cmd.Dir, cmd.Env = home, environment
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	s := &shell{t: t, home: home, files: t.TempDir(), input: rig.Must(cmd.StdinPipe()), statuses: bufio.NewScanner(rig.Must(cmd.StdoutPipe()))}
	rig.Check(t, cmd.Start())
	s.pid = cmd.Process.Pid
	t.Cleanup(func() {
		s.kill()
		_ = cmd.Wait() // It reports the kill.
	})
	return s
}

// kill ends bash, and whatever it has started.
func (s *shell) kill() { _ = syscall.Kill(-s.pid, syscall.SIGKILL) }

func (s *shell) run(command string) Result {
	script, stdout, stderr := filepath.Join(s.files, "command"), filepath.Join(s.files, "stdout"), filepath.Join(s.files, "stderr")
	rig.Check(s.t, os.WriteFile(script, []byte(command+"\n"), 0o600))
	_, err := fmt.Fprintf(s.input, "source %q </dev/null >%q 2>%q; echo $?\n", script, stdout, stderr)
	rig.Check(s.t, err)

	timeout := time.AfterFunc(commandTimeout, s.kill)
	defer timeout.Stop()
	answered := s.statuses.Scan()
	result := Result{Stdout: string(rig.Must(os.ReadFile(stdout))), Stderr: string(rig.Must(os.ReadFile(stderr)))}
	if !answered {
		s.t.Fatalf("$ %s\nended the shell, or took over %s:\n%s%s", command, commandTimeout, result.Stdout, result.Stderr)
	}

	result.Status = rig.Must(strconv.Atoi(s.statuses.Text()))
	// Under pipefail, a pipe into head fails or not by chance.
	if result.Status == 128+int(syscall.SIGPIPE) {
		result.Status = 0
	}
	return result
}
