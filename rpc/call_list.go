package rpc

import "iter"

// A callList is a doubly linked list whose links are in its calls, so that it allocates nothing.
type callList struct {
	front, back *call
	length      int
}

// listLinks is a call's position in at most one callList.
type listLinks struct {
	list           *callList
	previous, next *call
}

func (l *callList) pushBack(c *call)  { l.insert(c, l.back, nil) }
func (l *callList) pushFront(c *call) { l.insert(c, nil, l.front) }

func (l *callList) insert(c, previous, next *call) {
	c.listLinks = listLinks{list: l}
	l.join(previous, c)
	l.join(c, next)
	l.length++
}

func (l *callList) remove(c *call) {
	l.join(c.previous, c.next)
	c.listLinks = listLinks{}
	l.length--
}

// join makes next follow previous. nil stands for an end of the list.
func (l *callList) join(previous, next *call) {
	if previous == nil {
		l.front = next
	} else {
		previous.next = next
	}
	if next == nil {
		l.back = previous
	} else {
		next.previous = previous
	}
}

// all iterates from the front. The loop may remove the current call.
func (l *callList) all() iter.Seq[*call] {
	return func(yield func(*call) bool) {
		for next := l.front; next != nil; {
			c := next
			next = c.next
			if !yield(c) {
				return
			}
		}
	}
}
