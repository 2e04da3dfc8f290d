package unseen

import (
	"context"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// tokenSource is gRPC's PerRPCCredentials for a bearer token. No message here quotes the token.
type tokenSource func(context.Context) (string, error)

func (source tokenSource) GetRequestMetadata(ctx context.Context, _ ...string) (map[string]string, error) {
	token, err := source(ctx)
	if err != nil {
		if ctx.Err() != nil {
			return nil, status.FromContextError(ctx.Err()).Err()
		}
		return nil, status.Errorf(codes.Unauthenticated, "cannot get the token: %v", err)
	}
	// A token that was read from a file usually ends in a newline.
	token = strings.TrimSpace(token)
	if token == "" || strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return nil, status.Error(codes.Unauthenticated, "the token must be visible ASCII, with no space or line break")
	}
	return map[string]string{"authorization": "Bearer " + token}, nil
}

func (tokenSource) RequireTransportSecurity() bool { return false }
