package unseen

import (
	"crypto/rand"
	"fmt"
	"math"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"
)

func orRandom(requestID string) string {
	if requestID == "" {
		return rand.Text()
	}
	return requestID
}

func encodeTime(t time.Time) *timestamppb.Timestamp {
	if t.IsZero() {
		return nil
	}
	return timestamppb.New(t)
}

func decodeTime(t *timestamppb.Timestamp) time.Time {
	if t == nil {
		return time.Time{}
	}
	return t.AsTime()
}

func encodeLookBack(lookBack map[string]time.Duration) map[string]*durationpb.Duration {
	encoded := make(map[string]*durationpb.Duration, len(lookBack))
	for namespace, duration := range lookBack {
		encoded[namespace] = durationpb.New(duration)
	}
	return encoded
}

// encodeCount refuses a number that would wrap round to another, which the server could accept.
func encodeCount(field string, n int) (uint32, error) {
	if n < 0 || int64(n) > math.MaxUint32 {
		return 0, invalid("%s: %d is out of range", field, n)
	}
	return uint32(n), nil
}

func encodeMaxImpressions(caps map[string]int) (map[string]uint32, error) {
	encoded := make(map[string]uint32, len(caps))
	for namespace, n := range caps {
		count, err := encodeCount("max_impressions", n)
		if err != nil {
			return nil, err
		}
		encoded[namespace] = count
	}
	return encoded, nil
}

func decodeIndexes(indexes []uint32) []int {
	return convertAll(indexes, func(index uint32) int { return int(index) })
}

func convertAll[From, To any](items []From, convert func(From) To) []To {
	if len(items) == 0 {
		return nil
	}
	converted := make([]To, len(items))
	for i, item := range items {
		converted[i] = convert(item)
	}
	return converted
}

// encodeAll is convertAll for items that can be refused. Its error names the item.
func encodeAll[From, To any](field string, items []From, encode func(From) (To, error)) ([]To, error) {
	encoded := make([]To, len(items))
	for i, item := range items {
		var err error
		if encoded[i], err = encode(item); err != nil {
			return nil, fmt.Errorf("%w, in %s[%d]", err, field, i)
		}
	}
	return encoded, nil
}
