package workloop

import (
	"testing"

	"k8s.io/utils/clock"
)

func TestUrgentKeysGoFirst(t *testing.T) {
	urgent := map[string]bool{"X": true, "Y": true}
	queue := newQueue("", clock.RealClock{}, func(key string) bool { return urgent[key] })
	defer queue.ShutDown()
	for _, key := range "abXcaYX" {
		queue.Add(string(key))
	}
	urgent["c"] = true
	queue.Add("c")
	queue.Add("c")
	var got string
	for queue.Len() > 0 {
		key, _ := queue.Get()
		queue.Done(key)
		got += key
	}
	if want := "XYcab"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
