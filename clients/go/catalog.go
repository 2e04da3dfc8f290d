package unseen

import (
	"slices"
	"strconv"
	"sync"

	"github.com/zeebo/xxh3"
)

// IDs returns the ids of posts that are known by number. Such an id is its decimal text, in every client.
func IDs[Integer ~int | ~int32 | ~int64 | ~uint | ~uint32 | ~uint64](numbers []Integer) []string {
	return convertAll(numbers, func(number Integer) string {
		if number < 0 {
			return strconv.FormatInt(int64(number), 10)
		}
		return strconv.FormatUint(uint64(number), 10)
	})
}

// Catalog has the hashes of the posts that retrieval can return, at 8 bytes a post, so that they are
// computed once for all users. A post's row is its place in the order of adding, from 0.
//
// The zero value is an empty catalogue. It is safe to add to one while snapshots probe it.
type Catalog struct {
	mu sync.RWMutex
	// Only ever appended to, so a reader needs the lock just to copy the slice.
	hashes []uint64
}

// NewCatalog returns a catalogue of these posts.
func NewCatalog(postIDs []string) *Catalog {
	return &Catalog{hashes: convertAll(postIDs, xxh3.HashString)}
}

// Add appends a row for each post.
func (c *Catalog) Add(postIDs ...string) {
	c.extend(convertAll(postIDs, xxh3.HashString))
}

// AddInts is [Catalog.Add] for posts that are known by number. Unlike [IDs], it makes no strings.
func (c *Catalog) AddInts(postIDs ...int64) {
	var digits [len("-9223372036854775808")]byte
	c.extend(convertAll(postIDs, func(id int64) uint64 {
		return xxh3.Hash(strconv.AppendInt(digits[:0], id, 10))
	}))
}

// Len returns the number of rows.
func (c *Catalog) Len() int {
	return len(c.rows())
}

func (c *Catalog) extend(hashes []uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.hashes = append(c.hashes, hashes...)
}

func (c *Catalog) rows() []uint64 {
	if c == nil {
		return nil
	}
	c.mu.RLock()
	defer c.mu.RUnlock()
	return slices.Clip(c.hashes)
}
