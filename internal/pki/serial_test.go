package pki

import (
	"strings"
	"testing"
)

func TestParseSerial(t *testing.T) {
	for _, text := range []string{"0A5F3B", "a5f3b", "0a:5f:3b", " 00 0a 5f 3b\r\n", "0x0A5F3B", "serial=0A5F3B", `serial="0A5F3B"`} {
		if number, err := ParseSerial(text); err != nil || SerialText(number) != "0A5F3B" {
			t.Errorf("%q is read as %v, %v", text, number, err)
		}
	}
	for _, text := range []string{"", ":", "-5F", "5G3", "5_F", "0x", strings.Repeat("5F", 32)} {
		if number, err := ParseSerial(text); err == nil {
			t.Errorf("%q is read as %v", text, number)
		}
	}
}
