package handshake

import (
	"fmt"
	"io"
	"net"
)

const postgreSQLPort = "5432"

// sslRequest is the message of that name in PostgreSQL's protocol: its length, 8, and the code 80877103.
const sslRequest = "\x00\x00\x00\x08\x04\xd2\x16\x2f"

// askPostgreSQL asks a PostgreSQL server to start TLS.
func askPostgreSQL(conn net.Conn) error {
	if _, err := io.WriteString(conn, sslRequest); err != nil {
		return err
	}
	var answer [1]byte
	if _, err := io.ReadFull(conn, answer[:]); err != nil {
		return err
	}

	switch answer[0] {
	case 'S':
		return nil
	case 'N':
		return fmt.Errorf("%w: it is a PostgreSQL server with ssl = off", ErrNoTLS)
	}
	// Some other protocol has refused the request.
	return errHungUp
}
