package workloop

import (
	"container/list"
	"time"

	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/clock"
)

const (
	firstRetry = 50 * time.Millisecond
	lastRetry  = time.Minute
)

func newQueue(name string, clock clock.WithTicker, urgent func(string) bool) workqueue.TypedRateLimitingInterface[string] {
	ordered := workqueue.NewTypedWithConfig(workqueue.TypedQueueConfig[string]{Name: name, Queue: newLanes(urgent)})
	delaying := workqueue.NewTypedDelayingQueueWithConfig(workqueue.TypedDelayingQueueConfig[string]{Name: name, Clock: clock, Queue: ordered})
	return workqueue.NewTypedRateLimitingQueueWithConfig(
		workqueue.NewTypedItemExponentialFailureRateLimiter[string](firstRetry, lastRetry),
		workqueue.TypedRateLimitingQueueConfig[string]{DelayingQueue: delaying})
}

// lanes orders a work queue: urgent keys first, and otherwise as they came.
type lanes struct {
	urgent     func(string) bool
	fast, slow list.List
	inSlow     map[string]*list.Element
}

func newLanes(urgent func(string) bool) *lanes {
	return &lanes{urgent: urgent, inSlow: map[string]*list.Element{}}
}

func (l *lanes) Len() int { return l.fast.Len() + l.slow.Len() }

func (l *lanes) Push(key string) {
	if l.urgent(key) {
		l.fast.PushBack(key)
		return
	}
	l.inSlow[key] = l.slow.PushBack(key)
}

// Touch promotes a waiting key that has become urgent.
func (l *lanes) Touch(key string) {
	if element := l.inSlow[key]; element != nil && l.urgent(key) {
		delete(l.inSlow, key)
		l.fast.PushBack(l.slow.Remove(element))
	}
}

func (l *lanes) Pop() string {
	if l.fast.Len() > 0 {
		return l.fast.Remove(l.fast.Front()).(string)
	}
	key := l.slow.Remove(l.slow.Front()).(string)
	delete(l.inSlow, key)
	return key
}
