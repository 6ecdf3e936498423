package agent

import (
	"bufio"
	"os"
	"os/exec"
	"strconv"
	"testing"
)

// startShell runs a real process, and returns once the script has printed a line.
func startShell(t *testing.T, script string) (process, *bufio.Scanner) {
	shell := exec.CommandContext(t.Context(), "sh", "-c", script+"; echo started; while :; do read -r line; done")
	must(shell.StdinPipe())
	output := bufio.NewScanner(must(shell.StdoutPipe()))
	check(t, shell.Start())
	t.Cleanup(func() { _ = shell.Wait() })
	output.Scan()
	return must(readProcess(os.DirFS("/proc"), strconv.Itoa(shell.Process.Pid))), output
}

func TestSignalsOnlyAProcessThatSurvivesIt(t *testing.T) {
	handles, output := startShell(t, "trap 'echo reloaded' USR1")
	check(t, holds(handles.send("SIGHUP"), "sh, does not handle SIGHUP"))
	check(t, handles.send("SIGUSR1"))
	output.Scan()
	if output.Text() != "reloaded" {
		t.Errorf("the process printed %q", output.Text())
	}
}
