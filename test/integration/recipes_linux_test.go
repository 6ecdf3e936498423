package integration

import (
	"fmt"
	"strings"
	"testing"

	"github.com/certlet/certlet/test/programs"
	"github.com/certlet/certlet/test/rig"
)

func TestTheRecipeForPostgreSQL(t *testing.T) {
	team := rig.Parallel(t)
	team.Run()
	blocks := section(team, "recipes.md", "PostgreSQL with client certificates")
	team.Apply(blocks[0])

	server, port := team.Pair("db-tls"), rig.Must(programs.FreePort())
	d := newServerDir(team, server, trust{roots: server.Secret.Data["ca.crt"]})
	team.Check(programs.Run(d.command(programs.InitDB, "--no-sync", "--username=app", "data")))
	d.write("data/postgresql.conf", fmt.Appendf(nil, "listen_addresses = '127.0.0.1'\nport = %d\nunix_socket_directories = ''\n"+
		"shared_buffers = 1MB\nfsync = off\n%s", port, strings.ReplaceAll(blocks[1], "/tls/", "../")))
	d.write("data/pg_hba.conf", []byte(blocks[2]))
	d.serve(d.command(programs.Postgres, "-D", "data"), "ready to accept connections", "")

	// With an address, psql uses the host's name only to check the certificate.
	team.Env = append(team.Env, "PGHOSTADDR=127.0.0.1", fmt.Sprint("PGPORT=", port), "LC_ALL=C")
	team.Contains(shellWith(team, programs.PSQL, mount(team, "db-client", blocks[3])), " app\n")
	refusal := shellWith(team, programs.PSQL, "exec 2>&1\n! "+mount(team, "db-tls", blocks[3]))
	team.Contains(refusal, `certificate authentication failed for user "app"`)
}
