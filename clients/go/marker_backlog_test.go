package unseen

import (
	"slices"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
)

var start = time.Unix(1_700_000_000, 0)

// send queues one mark for each user, and cuts their batch.
func send(t *testing.T, l *backlog, now time.Time, users ...string) *batch {
	t.Helper()
	for _, user := range users {
		l.add(Mark{UserID: user, PostIDs: posts(1)}, now)
	}
	l.hurry()
	b, _ := l.next(now)
	if b == nil || !slices.Equal(usersOf(b.entries), users) {
		t.Fatalf("the next batch is %+v, want that of %v", b, users)
	}
	return b
}

func usersOf(entries []entry) []string {
	return convertAll(entries, func(e entry) string { return e.mark.UserID })
}

func unavailableAt(index int) *BatchMarkSeenResponse {
	return &BatchMarkSeenResponse{Failures: []Failure{{Index: index, Code: codes.Unavailable}}}
}

func TestAMarkLingersUntilItsBatchIsFull(t *testing.T) {
	var l backlog
	l.add(Mark{UserID: "ann", PostIDs: posts(batchPostIDs - 1)}, start)
	if b, due := l.next(start); b != nil || !due.Equal(start.Add(linger)) {
		t.Fatalf("a batch is due at %v", due)
	}
	if wakes := l.add(Mark{UserID: "bob", PostIDs: posts(1)}, start); !wakes {
		t.Error("a full batch does not wake the worker")
	}
	if b, _ := l.next(start); b == nil || len(b.entries) != 2 {
		t.Error("a full batch is not cut")
	}
}

func TestTheBackoffGrowsToASecond(t *testing.T) {
	var l backlog
	now := start
	first := send(t, &l, now, "ann")
	for _, most := range []time.Duration{50, 100, 200, 400, 800, 1000, 1000} {
		l.answer(nil, &Error{Code: codes.Unavailable}, now)
		b, due := l.next(now)
		if pause := due.Sub(now); b != nil || pause > most*time.Millisecond || pause < most*time.Millisecond/2 {
			t.Fatalf("the pause is %v, want up to %d ms", pause, most)
		}
		now = due
		if b, _ := l.next(now); b != first {
			t.Fatal("another batch came first")
		}
	}
}

func TestOthersSuccessesDoNotHurryAWaitingRemainder(t *testing.T) {
	var l backlog
	send(t, &l, start, "ann")
	l.answer(unavailableAt(0), nil, start)
	send(t, &l, start, "bob")
	l.answer(&BatchMarkSeenResponse{}, nil, start)
	if b, due := l.next(start); b != nil || !due.After(start) {
		t.Fatalf("the remainder is due at %v", due)
	}
}

func TestNewFailuresDoNotPutOffAWaitingRemainder(t *testing.T) {
	var l backlog
	first := send(t, &l, start, "ann", "bob", "ann")
	if answered := usersOf(l.answer(unavailableAt(2), nil, start)); !slices.Equal(answered, []string{"bob"}) {
		t.Fatalf("answered %v", answered)
	}
	soon := start.Add(minBackoff / 2)
	second := send(t, &l, soon, "cy")
	l.answer(unavailableAt(0), nil, soon)

	now := start.Add(minBackoff)
	b, _ := l.next(now)
	if b == nil || b.requestID != first.requestID || !slices.Equal(usersOf(b.entries), []string{"ann", "ann"}) {
		t.Fatalf("got %+v", b)
	}
	// It fails again and goes to the back. After the other's success it is sent at once.
	l.answer(unavailableAt(0), nil, now)
	_, now = l.next(now)
	for _, want := range []*batch{second, first} {
		if b, _ := l.next(now); b == nil || b.requestID != want.requestID {
			t.Fatalf("got %+v, want the remainder of %+v", b, want)
		}
		l.answer(&BatchMarkSeenResponse{}, nil, now)
	}
	if b, due := l.next(now); b != nil || !due.IsZero() || l.lastErr != nil {
		t.Errorf("something is left: %+v", l)
	}
}

func TestAReplyAboutAMissingEntryLosesNothing(t *testing.T) {
	var l backlog
	send(t, &l, start, "ann")
	if answered := l.answer(unavailableAt(1), nil, start); len(answered) != 0 || len(l.abandon()) != 1 {
		t.Errorf("answered %v", answered)
	}
}
