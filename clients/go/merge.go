package unseen

import (
	"context"

	pb "unseen/unseenv1"
)

// MergeUsersRequest names the two users of a merge.
type MergeUsersRequest struct {
	// SourceUserID stays as it is.
	SourceUserID string
	TargetUserID string
	// MaxRateFactor is a ceiling on false positives, as a multiple of each namespace's rate.
	// Filters that do not fit under it are skipped. 0 is no ceiling.
	MaxRateFactor float64
}

// MergeUsersResponse is the answer of [Client.MergeUsers].
type MergeUsersResponse struct {
	// Namespaces are the configured ones in which the source has live marks.
	Namespaces []MergedNamespace
}

// MergedNamespace is the result of a merge in one namespace.
type MergedNamespace struct {
	Name string
	// EstimatedFalsePositiveRate is the target's, after the merge.
	EstimatedFalsePositiveRate float64
	// SkippedMarks are those that MaxRateFactor kept out.
	SkippedMarks int
}

// MergeUsers adds one user's history to another's, as at a login.
func (c *Client) MergeUsers(ctx context.Context, request MergeUsersRequest, options ...CallOption) (*MergeUsersResponse, error) {
	message := &pb.MergeUsersRequest{
		SourceUserId:  request.SourceUserID,
		TargetUserId:  request.TargetUserID,
		MaxRateFactor: request.MaxRateFactor,
	}
	var reply pb.MergeUsersResponse
	if err := c.call(ctx, pb.SeenFilter_MergeUsers_FullMethodName, message, &reply, options); err != nil {
		return nil, err
	}
	return &MergeUsersResponse{Namespaces: convertAll(reply.Namespaces, decodeMergedNamespace)}, nil
}

func decodeMergedNamespace(merged *pb.MergedNamespace) MergedNamespace {
	return MergedNamespace{
		Name:                       merged.Name,
		EstimatedFalsePositiveRate: merged.EstimatedFalsePositiveRate,
		SkippedMarks:               int(merged.SkippedMarks),
	}
}
