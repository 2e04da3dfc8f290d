package unseen

import (
	"context"

	pb "unseen/unseenv1"
)

// TakeRequest asks for a page, and for its posts to be held back from the next ones.
type TakeRequest struct {
	// Filter must have a Limit.
	Filter FilterRequest
	// HoldNamespace is consulted along with the filter's namespaces, and the page is marked in it.
	HoldNamespace string
	// RequestID makes a repeat return the same page. If it is empty, the Take gets a random one.
	// Set it if you may send the Take again yourself.
	RequestID string
}

// TakeResponse is the answer of [Client.Take]. The fields mean what they do in [FilterResponse].
type TakeResponse struct {
	PostIDs       []string
	RefillIDs     []string
	Indexes       []int
	RefillIndexes []int
	// Degraded also means that this page is not held: give it to a [Marker], for the hold namespace.
	Degraded bool
	Cause    error
}

// Take filters and holds the resulting page in one step, so that the next page differs.
func (c *Client) Take(ctx context.Context, request TakeRequest, options ...CallOption) (*TakeResponse, error) {
	message, err := request.encode()
	if err != nil {
		return nil, err
	}
	var reply pb.TakeResponse
	if err := c.call(ctx, pb.SeenFilter_Take_FullMethodName, message, &reply, options); err != nil {
		if !c.settings(options).failsOpen(ctx, err) {
			return nil, err
		}
		postIDs, indexes := request.Filter.unfiltered()
		return &TakeResponse{PostIDs: postIDs, Indexes: indexes, Degraded: true, Cause: err}, nil
	}
	return new(decodeTakeResponse(&reply)), nil
}

// BatchTakeRequest has Takes for any number of users. One user's apply in order.
type BatchTakeRequest struct {
	Takes []TakeRequest
}

// BatchTakeResponse is the answer of [Client.BatchTake].
type BatchTakeResponse struct {
	// Results has one for each Take, in order. That of a failure is empty.
	Results []TakeResponse
	// Failures that are Unavailable may have happened: send them again with the same RequestID.
	Failures []Failure
}

// BatchTake takes for many users at once, as a notification job does.
func (c *Client) BatchTake(ctx context.Context, request BatchTakeRequest, options ...CallOption) (*BatchTakeResponse, error) {
	takes, err := encodeAll("takes", request.Takes, TakeRequest.encode)
	if err != nil {
		return nil, err
	}
	message := &pb.BatchTakeRequest{Takes: takes}
	var reply pb.BatchTakeResponse
	if err := c.call(ctx, pb.SeenFilter_BatchTake_FullMethodName, message, &reply, options); err != nil {
		return nil, err
	}
	return &BatchTakeResponse{
		Results:  convertAll(reply.Results, decodeTakeResponse),
		Failures: convertAll(reply.Failures, decodeBatchFailure),
	}, nil
}

func (r TakeRequest) encode() (*pb.TakeRequest, error) {
	filter, err := r.Filter.encode()
	if err != nil {
		return nil, err
	}
	return &pb.TakeRequest{Filter: filter, HoldNamespace: r.HoldNamespace, RequestId: orRandom(r.RequestID)}, nil
}

func decodeTakeResponse(reply *pb.TakeResponse) TakeResponse {
	return TakeResponse{
		PostIDs:       reply.PostIds,
		RefillIDs:     reply.RefillIds,
		Indexes:       decodeIndexes(reply.Indexes),
		RefillIndexes: decodeIndexes(reply.RefillIndexes),
	}
}
