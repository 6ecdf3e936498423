package controlplane

import (
	"bufio"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"time"
)

//go:embed audit-policy.yaml
var auditPolicy []byte

// Audit returns every request answered and every watch started so far, each
// once, except those of the control plane itself. A request is logged as its
// handler returns, which can be just after the client has the answer.
func (cp *ControlPlane) Audit() ([]Request, error) {
	return cp.audit.matching(func(*Request) bool { return true })
}

// AuditOf returns the part of Audit that one user has sent. Tests poll it, and the whole log is too long to copy each time.
func (cp *ControlPlane) AuditOf(user string) ([]Request, error) {
	return cp.audit.matching(func(r *Request) bool { return r.User == user })
}

// auditLog follows the file that the API server appends to.
type auditLog struct {
	path string

	mu       sync.Mutex
	offset   int64
	requests []Request
	// started holds the index, by audit ID, of long requests, which are logged again when
	// they end; 1.30 does so twice when it shuts down.
	started map[string]int
}

func (l *auditLog) matching(matches func(*Request) bool) ([]Request, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.catchUp(); err != nil {
		return nil, fmt.Errorf("reading the audit log: %w", err)
	}

	var found []Request
	for i := range l.requests {
		if matches(&l.requests[i]) {
			found = append(found, l.requests[i])
		}
	}
	return found, nil
}

// catchUp adds the lines that were appended since the last call.
func (l *auditLog) catchUp() error {
	file, err := os.Open(l.path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	if _, err := file.Seek(l.offset, io.SeekStart); err != nil {
		return err
	}
	for lines := bufio.NewReader(file); ; {
		line, err := lines.ReadBytes('\n')
		if errors.Is(err, io.EOF) {
			// A half-written line is left for the next call.
			return nil
		}
		if err != nil {
			return err
		}
		var event auditEvent
		if err := json.Unmarshal(line, &event); err != nil {
			return fmt.Errorf("at byte %d: %w", l.offset, err)
		}
		l.offset += int64(len(line))
		l.add(event)
	}
}

func (l *auditLog) add(event auditEvent) {
	if i, ok := l.started[event.AuditID]; ok {
		l.requests[i].Open = false
		return
	}
	if event.Stage == "ResponseStarted" {
		l.started[event.AuditID] = len(l.requests)
	}
	l.requests = append(l.requests, Request{
		Time:        event.RequestReceivedTimestamp,
		User:        event.User.Username,
		UserAgent:   event.UserAgent,
		Verb:        event.Verb,
		Group:       event.ObjectRef.APIGroup,
		Resource:    event.ObjectRef.Resource,
		Subresource: event.ObjectRef.Subresource,
		Namespace:   event.ObjectRef.Namespace,
		Name:        event.ObjectRef.Name,
		URI:         event.RequestURI,
		Code:        event.ResponseStatus.Code,
		Open:        event.Verb == "watch" && event.Stage == "ResponseStarted",
	})
}

// auditEvent is the part of an audit.k8s.io/v1 Event that Request needs, which
// spares a dependency on k8s.io/apiserver.
type auditEvent struct {
	AuditID, Stage              string
	Verb, RequestURI, UserAgent string
	RequestReceivedTimestamp    time.Time
	User                        struct{ Username string }
	ObjectRef                   struct{ APIGroup, Resource, Subresource, Namespace, Name string }
	ResponseStatus              struct{ Code int }
}
