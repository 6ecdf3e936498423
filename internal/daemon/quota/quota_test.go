package quota

import (
	"context"
	"slices"
	"testing"
	"time"
)

func TestEachKeyHasItsOwnTurns(t *testing.T) {
	rates := NewRates(time.Hour, 2)
	got := []bool{rates.Take("a"), rates.HasTurn("a"), rates.Take("a"), rates.HasTurn("a"), rates.Take("a"), rates.Take("b")}
	if want := []bool{true, true, true, false, false, true}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestSlotsComeBack(t *testing.T) {
	slots := NewSlots(1)
	a, b := slots.Take("a"), slots.Take("b")
	ended, cancel := context.WithCancel(t.Context())
	if cancel(); a == nil || b == nil || slots.Take("a") != nil || slots.Await(ended, "a") != nil {
		t.Fatal("each key should have one slot")
	}
	go a()
	slots.Await(t.Context(), "a")()
	b()
	slots.mu.Lock()
	defer slots.mu.Unlock()
	if slots.keys["b"] != nil {
		t.Error("a key with nothing under way is remembered")
	}
}
