package quota

import (
	"testing"
	"time"
)

func TestEachKeyHasItsOwnTurns(t *testing.T) {
	rates := NewRates(time.Hour, 2)
	if rates.Take("a") > 0 || rates.Take("a") > 0 {
		t.Error("the burst was not granted")
	}
	// A refusal must not push the next turn further away.
	for range 3 {
		if wait := rates.Take("a"); wait <= 0 || wait > time.Hour {
			t.Errorf("the wait is %s", wait)
		}
	}
	if rates.Take("b") > 0 {
		t.Error("another key was held back")
	}
}

func TestSlotsComeBack(t *testing.T) {
	slots := NewSlots(1)
	if !slots.Take("a") || slots.Take("a") || !slots.Take("b") {
		t.Error("each key should have one slot")
	}
	if slots.Release("a"); len(slots.used) != 1 || !slots.Take("a") {
		t.Errorf("after a release, in use: %v", slots.used)
	}
}
