package integration

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/certlet/certlet/test/rig"
)

func TestOutsizedInputIsRefusedUnderAMemoryCap(t *testing.T) {
	team := rig.Parallel(t)
	certlet := team.Run()
	// Half the limit in the manifests. It also counts the stacks of threads.
	team.Check(unix.Prlimit(certlet.PID(), unix.RLIMIT_DATA, &unix.Rlimit{Cur: 256 << 20, Max: 256 << 20}, nil))

	laughs := "a0: &a0 [x, x]\n"
	for i := range 12 {
		laughs += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i+1, strings.Repeat(fmt.Sprintf("*a%d, ", i), 9))
	}
	for i, spec := range []string{laughs, strings.Repeat("[", 200_000), strings.Repeat("- ", 100_000),
		strings.Repeat("a", 1_000_000), "uris: [" + strings.Repeat("a,", 120_000) + "]"} {
		id := fmt.Sprintf("c%d.certificate", i)
		team.Put(id, spec)
		team.NotReady(id, "InvalidSpec")
	}
	ca := team.CA("corp")
	for cause, data := range map[string]rig.Data{
		"limit of 256 certificates": {"tls.key": ca["tls.key"], "tls.crt": bytes.Repeat(ca["tls.crt"], 1500)},
		"cut short or damaged":      {"tls.key": bytes.Repeat([]byte("-----BEGIN A-----\n"), 55_000), "tls.crt": ca["tls.crt"]},
	} {
		caIssuer(team, "corp", data)
		team.NotReady("corp.issuer", cause)
	}

	certlet.AwaitLog("Serving HTTP-01")
	var slow []net.Conn
	for i := range 200 {
		conn := rig.Must(net.Dial("tcp", certlet.Address([]string{"HTTP-01", "metrics"}[i%2])))
		defer func() { _ = conn.Close() }()
		// Some never finish their header, and some send one that is too large.
		_, _ = io.WriteString(conn, "GET / HTTP/1.1\r\nX: "+strings.Repeat("x", i*200))
		slow = append(slow, conn)
	}
	issue(team, "web")
	team.Contains(rig.Must(certlet.Get("/readyz")), "ok")
	for _, conn := range slow {
		team.Check(conn.SetDeadline(time.Now().Add(time.Minute)))
		if _, err := io.Copy(io.Discard, conn); errors.Is(err, os.ErrDeadlineExceeded) {
			t.Fatal("a slow client was left connected")
		}
	}
}
