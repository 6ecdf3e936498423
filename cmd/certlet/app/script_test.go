package app

import (
	"errors"
	"os"
	"os/exec"
	"strconv"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"certlet": func() { os.Exit(Main(Config{})) }})
}

// TestScripts runs the examples in testdata/script. They get no environment of the user's, and so no cluster but their own.
func TestScripts(t *testing.T) {
	commands := clusterCommands()
	commands["exits"] = exits
	testscript.Run(t, testscript.Params{
		Dir:                 "testdata/script",
		RequireExplicitExec: true,
		Cmds:                commands,
		Setup:               setUpCluster,
	})
}

// exits runs a command that must fail with the given status: exits 2 certlet validate bad.yaml.
func exits(ts *testscript.TestScript, _ bool, args []string) {
	err := ts.Exec(args[1], args[2:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); !ok || strconv.Itoa(exit.ExitCode()) != args[0] {
		ts.Fatalf("got %v, want exit status %s", err, args[0])
	}
}
