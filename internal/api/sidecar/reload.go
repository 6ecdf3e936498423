package sidecar

import (
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"syscall"
)

// Reload is how a program is told of a renewal. At most one of None, Signal and URL is set.
// The zero value means that the user has not said.
type Reload struct {
	// None means that the program reloads by itself.
	None   bool
	Signal Signal
	// Container goes with Signal. It may be empty in a pod with one container.
	Container string
	// URL gets a POST.
	URL *url.URL
}

// Signal is the name of a signal, such as SIGHUP.
type Signal string

// signals has Linux's numbers, whatever system certlet inject runs on.
var signals = map[Signal]syscall.Signal{
	"SIGHUP": 1, "SIGINT": 2, "SIGQUIT": 3, "SIGUSR1": 10, "SIGUSR2": 12, "SIGALRM": 14, "SIGTERM": 15, "SIGWINCH": 28,
}

// Number returns the signal's number on Linux.
func (s Signal) Number() syscall.Signal { return signals[s] }

// ParseReload reads a value of the annotation certlet.io/reload.
func ParseReload(text string) (Reload, error) {
	text = strings.TrimSpace(text)
	switch {
	case text == "":
		return Reload{}, nil
	case strings.EqualFold(text, "none"):
		return Reload{None: true}, nil
	case strings.Contains(text, "/"):
		target, err := parseLocalURL(text)
		return Reload{URL: target}, err
	}

	name, container, _ := strings.Cut(text, ":")
	name = strings.ToUpper(strings.TrimSpace(name))
	signal := Signal("SIG" + strings.TrimPrefix(name, "SIG"))
	if signal.Number() == 0 {
		return Reload{}, fmt.Errorf("%.40q is not none, a URL such as http://localhost:9090/-/reload, or one of the signals %s",
			text, slices.Sorted(maps.Keys(signals)))
	}
	return Reload{Signal: signal, Container: strings.ToLower(strings.TrimSpace(container))}, nil
}

// parseLocalURL never quotes its input, which could hold a password.
func parseLocalURL(text string) (*url.URL, error) {
	target, err := url.Parse(text)
	if err != nil || target.Scheme != "http" {
		return nil, errors.New("a URL must begin with http://localhost, as in http://localhost:9090/-/reload")
	}
	address, _ := netip.ParseAddr(target.Hostname())
	if !strings.EqualFold(target.Hostname(), "localhost") && !address.IsLoopback() {
		return nil, errors.New("the sidecar calls only its own pod; write localhost as the URL's host")
	}
	if target.User != nil {
		return nil, errors.New("anyone who reads the pod would see a password in the URL; remove it")
	}
	return target, nil
}

// Acts reports whether the sidecar tells the program of a renewal.
func (r Reload) Acts() bool { return r.Signal != "" || r.URL != nil }

// String returns the value of the sidecar's flag --reload. That leaves out the container, which has SignalMark instead.
func (r Reload) String() string {
	switch {
	case r.None:
		return "none"
	case r.URL != nil:
		return r.URL.String()
	}
	return string(r.Signal)
}
