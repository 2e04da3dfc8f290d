package unseen

import (
	"context"
	"fmt"
	"time"

	"github.com/zeebo/xxh3"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"unseen/internal/probe"
	pb "unseen/unseenv1"
)

// GetSnapshotRequest names a user's filter. The fields mean what they do in [FilterRequest].
type GetSnapshotRequest struct {
	UserID         string
	Namespaces     []string
	LookBack       map[string]time.Duration
	MaxImpressions map[string]int
}

// GetSnapshot fetches a user's filter, to probe inside retrieval.
func (c *Client) GetSnapshot(ctx context.Context, request GetSnapshotRequest, options ...CallOption) (*Snapshot, error) {
	maxImpressions, err := encodeMaxImpressions(request.MaxImpressions)
	if err != nil {
		return nil, err
	}
	message := &pb.GetSnapshotRequest{
		UserId:         request.UserID,
		Namespaces:     request.Namespaces,
		LookBack:       encodeLookBack(request.LookBack),
		MaxImpressions: maxImpressions,
	}
	// On the wire this is GetSnapshotResponse with its one field left encoded, so that the limits
	// are checked before anything is decoded.
	var reply wrapperspb.BytesValue
	if err := c.call(ctx, pb.SeenFilter_GetSnapshot_FullMethodName, message, &reply, options); err != nil {
		return nil, err
	}
	return ParseSnapshot(reply.Value)
}

// Snapshot is one user's filter. It hides exactly what [Client.Filter] would have when it was taken.
// It is stale from the next mark on, so pass what retrieval finds with it to [Client.Take].
//
// It never changes, and is safe for concurrent use.
type Snapshot struct {
	message *pb.Snapshot
	probe   probe.Probe
}

// SnapshotNamespace describes one namespace of a [Snapshot].
type SnapshotNamespace struct {
	Name string
	// Threshold is the number of impressions at which it hides a post.
	Threshold                  int
	MarkCount                  int
	EstimatedFalsePositiveRate float64
}

// ParseSnapshot reads what [Snapshot.MarshalBinary] or another client wrote, and keeps no reference
// to data. Its error wraps [ErrBadSnapshot].
func ParseSnapshot(data []byte) (*Snapshot, error) {
	message, err := probe.Decode(data)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrBadSnapshot, err)
	}
	prepared, err := probe.New(message)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrBadSnapshot, err)
	}
	return &Snapshot{message: message, probe: prepared}, nil
}

// MarshalBinary returns the snapshot as bytes, for a cache or another process.
func (s *Snapshot) MarshalBinary() ([]byte, error) {
	return probe.Encode(s.message)
}

// TakenAt returns the server's time when it made the snapshot.
func (s *Snapshot) TakenAt() time.Time {
	return decodeTime(s.message.GetTakenAt())
}

// Namespaces describes each namespace that was asked for.
func (s *Snapshot) Namespaces() []SnapshotNamespace {
	return convertAll(s.message.GetNamespaces(), func(namespace *pb.SnapshotNamespace) SnapshotNamespace {
		return SnapshotNamespace{
			Name:                       namespace.Name,
			Threshold:                  int(namespace.Threshold),
			MarkCount:                  int(namespace.MarkCount),
			EstimatedFalsePositiveRate: namespace.EstimatedFalsePositiveRate,
		}
	})
}

// Hides reports whether the snapshot hides one post. For many, [Snapshot.Hidden] is faster.
func (s *Snapshot) Hides(postID string) bool {
	return s.probe.Hides(xxh3.HashString(postID))
}

// Hidden returns a mask with one place for each row of the catalogue, true where the post is hidden.
func (s *Snapshot) Hidden(catalog *Catalog) []bool {
	return s.probe.Mask(catalog.rows())
}

// HiddenRows is [Snapshot.Hidden] with one place for each of rows. A row out of range is an error.
func (s *Snapshot) HiddenRows(catalog *Catalog, rows []int) ([]bool, error) {
	all := catalog.rows()
	hashes := make([]uint64, len(rows))
	for i, row := range rows {
		if row < 0 || row >= len(all) {
			return nil, invalid("rows[%d]: %d is out of range for a catalogue of %d posts", i, row, len(all))
		}
		hashes[i] = all[row]
	}
	return s.probe.Mask(hashes), nil
}
