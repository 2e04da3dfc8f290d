package unseen

import (
	"context"
	"log/slog"
	"time"
)

const batchTimeout = 10 * time.Second

// work sends one batch at a time, until the context ends.
func (m *Marker) work(ctx context.Context) {
	defer close(m.workerDone)
	for {
		b := m.awaitBatch(ctx)
		if b == nil {
			return
		}
		response, err := m.client.BatchMarkSeen(ctx, b.request(), CallTimeout(batchTimeout))

		m.mu.Lock()
		// Close has handed the batch over, or is about to.
		if ctx.Err() != nil {
			m.mu.Unlock()
			return
		}
		answered := m.backlog.answer(response, err, time.Now())
		m.mu.Unlock()
		m.settle(answered)
	}
}

func (m *Marker) wake() {
	select {
	case m.wakeWorker <- struct{}{}:
	default:
	}
}

// awaitBatch returns nil once the context has ended.
func (m *Marker) awaitBatch(ctx context.Context) *batch {
	for ctx.Err() == nil {
		m.mu.Lock()
		b, due := m.backlog.next(time.Now())
		m.mu.Unlock()
		if b != nil {
			return b
		}
		var timer <-chan time.Time
		if !due.IsZero() {
			timer = time.After(time.Until(due))
		}
		select {
		case <-timer:
		case <-m.wakeWorker:
		case <-ctx.Done():
		}
	}
	return nil
}

// settle frees the room of answered marks, reports the refused ones, and only then lets flushes return.
func (m *Marker) settle(answered []entry) {
	postIDs := 0
	for _, e := range answered {
		postIDs += len(e.mark.PostIDs)
	}
	m.room.Release(int64(postIDs))
	for _, e := range answered {
		if e.refusal != nil {
			m.report(e.mark, e.refusal)
		}
	}

	m.mu.Lock()
	defer m.mu.Unlock()
	m.unsettled -= len(answered)
	for f := range m.flushes {
		for _, e := range answered {
			if e.number >= f.end {
				break
			}
			if f.left--; f.left == 0 {
				close(f.done)
			}
		}
	}
}

func (m *Marker) report(mark Mark, refusal *Error) {
	defer func() {
		if cause := recover(); cause != nil {
			slog.Error("unseen: the OnRefused function panicked", "panic", cause)
		}
	}()
	m.settings.onRefused(mark, refusal)
}
