package simdevice

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/twoway/twoway/internal/base/timeutil"
)

// SlowModel is a Model with methods that take time, and report their progress meanwhile.
type SlowModel interface {
	Model
	// Start returns the Task that runs a slow method, or nil for a method that Call runs. It must not block.
	Start(method string, params []byte) Task
}

// Task runs one command on its own goroutine, while the device executes others. Its result is the reply. Each call of
// reportProgress publishes a progress message, if the device's profile has them. ctx ends when the device is closed.
type Task func(ctx context.Context, reportProgress func(progress []byte)) (result []byte, err error)

// startTask reports false unless c is a slow method of the model. It requires d.mu.
func (d *Device) startTask(c command) (isStarted bool) {
	model, ok := d.config.Model.(SlowModel)
	if !ok {
		return false
	}
	task := model.Start(c.method, c.params)
	if task == nil {
		return false
	}
	d.goroutines.Go(func() {
		result, err := task(d.ctx, func(progress []byte) {
			if c.progressTopic != "" {
				d.publishAll(newPublications(c.progressTopic, progress))
			}
		})
		d.mu.Lock()
		defer d.mu.Unlock()
		if d.ctx.Err() == nil {
			d.scheduleReply(c, result, err, 0)
		}
	})
	return true
}

type valve struct {
	mu       sync.Mutex
	position int // percent open
	isMoving bool
}

// NewValve returns a motorized valve with the methods get, open and close. It moves by 20 percent every 400 ms, and
// reports each position but the last as progress.
func NewValve() Model { return &valve{} }

func formatPosition(position int) []byte { return fmt.Appendf(nil, `{"position":%d}`, position) }

func (v *valve) Call(method string, _ []byte) ([]byte, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	switch method {
	case "get":
		return formatPosition(v.position), nil
	case "open", "close":
		return nil, errors.New("the valve is moving")
	}
	return nil, newUnknownMethodError(method, "get, open, close")
}

func (v *valve) Start(method string, _ []byte) Task {
	target, isMove := map[string]int{"open": 100, "close": 0}[method]
	v.mu.Lock()
	defer v.mu.Unlock()
	if !isMove || v.isMoving {
		return nil
	}
	v.isMoving = true
	position := v.position
	return func(ctx context.Context, reportProgress func([]byte)) ([]byte, error) {
		const step, stepDuration = 20, 400 * time.Millisecond
		for position != target && ctx.Err() == nil {
			reportProgress(formatPosition(position))
			timeutil.Sleep(ctx, stepDuration)
			position += max(-step, min(step, target-position))
			v.setState(position, true)
		}
		v.setState(position, false)
		return formatPosition(position), ctx.Err()
	}
}

func (v *valve) setState(position int, isMoving bool) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.position = position
	v.isMoving = isMoving
}
