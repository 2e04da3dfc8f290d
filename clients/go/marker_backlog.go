package unseen

import (
	"cmp"
	cryptorand "crypto/rand"
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
)

const (
	// How long a mark waits for others to share its batch.
	linger     = 20 * time.Millisecond
	minBackoff = 50 * time.Millisecond
	maxBackoff = time.Second
)

// backlog has a marker's unanswered marks, and decides what is sent when. It has no clock or lock of its own.
//
// A mark waits in the queue until a batch is cut. If a reply says that some users were unavailable,
// all their entries become a remainder, which is a batch under the same request id. The server
// remembers a request id for each user along with that user's entries, so that is a faithful retry.
type backlog struct {
	queue       []entry
	queuedIDs   int
	queuedBytes int
	nextNumber  uint64
	// A flush waits for the marks numbered below this, so they do not linger.
	hurryBelow uint64

	// The batch that is being sent, or whose call failed as a whole. No other goes until it is answered.
	current *batch
	// Oldest first. New batches go on between them, so that one dead shard stalls nobody else.
	remainders []*batch
	// When current may go again, and when the first remainder may.
	currentRetry, remainderRetry retry
	lastErr                      error
}

// retry is when something that has failed may go again. The zero value says at once.
type retry struct {
	at      time.Time
	backoff time.Duration
}

func (r *retry) backOff(now time.Time) {
	r.backoff = min(max(2*r.backoff, minBackoff), maxBackoff)
	// The jitter keeps the markers of many processes from coming back together.
	r.at = now.Add(r.backoff - rand.N(r.backoff/4))
}

type entry struct {
	mark Mark
	// Counts up in the order of queueing.
	number   uint64
	queuedAt time.Time
	size     int
	refusal  *Error
}

type batch struct {
	// In the order of their numbers.
	entries     []entry
	requestID   string
	isRemainder bool
}

func (b *batch) request() BatchMarkSeenRequest {
	marks := convertAll(b.entries, func(e entry) Mark { return e.mark })
	return BatchMarkSeenRequest{Marks: marks, RequestID: b.requestID, Partial: true}
}

// add queues a mark, and reports whether that makes the next batch due sooner.
func (l *backlog) add(mark Mark, now time.Time) bool {
	wasFull := l.hasFullBatch()
	e := entry{mark: mark, number: l.nextNumber, queuedAt: now, size: mark.encodedSize()}
	l.nextNumber++
	l.queue = append(l.queue, e)
	l.queuedIDs += len(mark.PostIDs)
	l.queuedBytes += e.size
	return len(l.queue) == 1 || !wasFull && l.hasFullBatch()
}

func (l *backlog) hasFullBatch() bool {
	return l.queuedIDs >= batchPostIDs || l.queuedBytes >= batchBytes
}

// hurry makes the marks so far due at once, and returns the number that the next one will get.
func (l *backlog) hurry() uint64 {
	l.hurryBelow = l.nextNumber
	return l.nextNumber
}

// next returns the batch to send now. If there is none it returns when to ask again, or zero if nothing waits.
func (l *backlog) next(now time.Time) (*batch, time.Time) {
	if l.current == nil && len(l.remainders) > 0 && !now.Before(l.remainderRetry.at) {
		l.current = l.remainders[0]
		l.remainders[0] = nil
		l.remainders = l.remainders[1:]
	}
	if l.current != nil {
		if now.Before(l.currentRetry.at) {
			return nil, l.currentRetry.at
		}
		return l.current, time.Time{}
	}

	var due time.Time
	if len(l.queue) > 0 {
		due = l.queue[0].queuedAt.Add(linger)
		if l.hasFullBatch() || l.queue[0].number < l.hurryBelow || !now.Before(due) {
			l.current = l.cut()
			return l.current, time.Time{}
		}
	}
	if len(l.remainders) > 0 && (due.IsZero() || l.remainderRetry.at.Before(due)) {
		due = l.remainderRetry.at
	}
	return nil, due
}

// cut takes a batch off the front of the queue.
func (l *backlog) cut() *batch {
	var count, postIDs, size int
	for _, e := range l.queue {
		if count > 0 && (postIDs+len(e.mark.PostIDs) > batchPostIDs || size+e.size > batchBytes) {
			break
		}
		count++
		postIDs += len(e.mark.PostIDs)
		size += e.size
	}
	entries := slices.Clone(l.queue[:count])
	// The queue's array would keep the marks from being collected.
	clear(l.queue[:count])
	l.queue = l.queue[count:]
	l.queuedIDs -= postIDs
	l.queuedBytes -= size
	return &batch{entries: entries, requestID: cryptorand.Text()}
}

// answer takes the result of sending the current batch, and returns the entries that are done with, in order.
func (l *backlog) answer(response *BatchMarkSeenResponse, err error, now time.Time) []entry {
	sent := l.current
	failures, err := failuresOf(response, err, len(sent.entries))
	if err != nil {
		l.lastErr = err
		l.currentRetry.backOff(now)
		return nil
	}
	l.current, l.currentRetry = nil, retry{}

	unavailable := make(map[string]bool)
	for _, failure := range failures {
		if failure.Code == codes.Unavailable {
			unavailable[sent.entries[failure.Index].mark.UserID] = true
			l.lastErr = &Error{Code: failure.Code, Message: failure.Message}
		}
	}
	for _, failure := range failures {
		// A remainder's refusals come again in its own reply, and are reported then.
		if e := &sent.entries[failure.Index]; !unavailable[e.mark.UserID] {
			e.refusal = &Error{Code: failure.Code, Message: failure.Message}
		}
	}
	if len(unavailable) == 0 {
		if sent.isRemainder {
			l.remainderRetry = retry{}
		}
		if len(l.remainders) == 0 {
			l.lastErr = nil
		}
		return sent.entries
	}

	var answered []entry
	remainder := &batch{requestID: sent.requestID, isRemainder: true}
	for _, e := range sent.entries {
		if unavailable[e.mark.UserID] {
			remainder.entries = append(remainder.entries, e)
		} else {
			answered = append(answered, e)
		}
	}
	// If each new batch put the retry off, steady marks would starve the remainders that already wait.
	if sent.isRemainder || len(l.remainders) == 0 {
		l.remainderRetry.backOff(now)
	}
	l.remainders = append(l.remainders, remainder)
	return answered
}

// failuresOf returns the entries that failed, or an error if the whole batch has to go again.
func failuresOf(response *BatchMarkSeenResponse, err error, entries int) ([]Failure, error) {
	if err == nil {
		if slices.ContainsFunc(response.Failures, func(f Failure) bool { return f.Index < 0 || f.Index >= entries }) {
			return nil, &Error{Code: codes.Internal, Message: "the reply names an entry that the batch does not have"}
		}
		return response.Failures, nil
	}
	refusal, ok := errors.AsType[*Error](err)
	refusals := []codes.Code{codes.InvalidArgument, codes.OutOfRange, codes.ResourceExhausted}
	if !ok || !slices.Contains(refusals, refusal.Code) {
		return nil, err
	}
	failures := make([]Failure, entries)
	for i := range failures {
		failures[i] = Failure{Index: i, Code: refusal.Code, Message: refusal.Message}
	}
	return failures, nil
}

// abandon empties the backlog, and returns its marks in the order of queueing.
func (l *backlog) abandon() []Mark {
	entries := l.queue
	if l.current != nil {
		entries = append(entries, l.current.entries...)
	}
	for _, remainder := range l.remainders {
		entries = append(entries, remainder.entries...)
	}
	*l = backlog{lastErr: l.lastErr}
	slices.SortFunc(entries, func(a, b entry) int { return cmp.Compare(a.number, b.number) })
	return convertAll(entries, func(e entry) Mark { return e.mark })
}
