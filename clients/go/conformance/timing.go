package main

import (
	"context"
	"fmt"
	"time"

	"unseen"
)

func (d *driver) timeMask(c command) object {
	catalog := unseen.NewCatalog(numbered("p", c.Posts))
	nanoseconds := make([]int64, c.Rounds)
	for round := range nanoseconds {
		start := time.Now()
		d.snapshot.Hidden(catalog)
		nanoseconds[round] = time.Since(start).Nanoseconds()
	}
	return object{"nanoseconds": nanoseconds}
}

func (d *driver) timeMarker(ctx context.Context, c command) (object, error) {
	if c.Users < 1 {
		return nil, fmt.Errorf("users is %d, and must be at least 1", c.Users)
	}
	marks := decode[int](c.Marks)
	users := numbered("user-", c.Users)
	posts := numbered("p", marks*c.PostsAMark)
	marker, err := d.client.NewMarker(unseen.WaitWhenFull(), unseen.OnRefused(d.noteRefusal))
	if err != nil {
		return nil, err
	}

	start := time.Now()
	for n := range marks {
		postIDs := posts[n*c.PostsAMark : (n+1)*c.PostsAMark]
		if err := marker.Mark(ctx, unseen.Mark{UserID: users[n%c.Users], PostIDs: postIDs, Namespace: c.Namespace}); err != nil {
			return nil, err
		}
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	err = marker.Close(ctx)
	return object{"seconds": time.Since(start).Seconds()}, err
}
