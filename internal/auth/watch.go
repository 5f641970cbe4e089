package auth

import "sync"

// A Watch reports the changes of a key. It allocates nothing, because every call has one.
type Watch struct {
	list           *watchList
	previous, next *Watch // nil unless the Watch is in list
	watcher        Watcher
}

// Watcher is notified after a key is revoked, suspended or edited, and after one of its secrets has ended.
type Watcher interface {
	// NotifyKeyChanged must neither block nor call a method of a Watch. It may be called when nothing has changed.
	NotifyKeyChanged()
}

// watchList is a circular list of the watches of one key.
type watchList struct {
	mu   sync.Mutex
	head Watch
}

func (l *watchList) init() {
	l.head.previous = &l.head
	l.head.next = &l.head
}

func (l *watchList) notifyAll() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for w := l.head.next; w != &l.head; w = w.next {
		w.watcher.NotifyKeyChanged()
	}
}

// Start notifies watcher of each later change of key, until Stop. The caller then checks for an earlier change.
func (w *Watch) Start(key *Key, watcher Watcher) {
	l := &key.state.watches
	w.list = l
	w.watcher = watcher
	l.mu.Lock()
	defer l.mu.Unlock()
	w.previous = l.head.previous
	w.next = &l.head
	w.previous.next = w
	w.next.previous = w
}

// Stop follows Start, and is idempotent.
func (w *Watch) Stop() {
	w.list.mu.Lock()
	defer w.list.mu.Unlock()
	if w.next == nil {
		return
	}
	w.previous.next = w.next
	w.next.previous = w.previous
	w.previous = nil
	w.next = nil
}
