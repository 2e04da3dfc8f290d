// Package probe reads snapshots of scheme 1 and tells which posts they hide. docs/snapshots.md
// specifies the scheme and its words.
package probe

import (
	"errors"
	"fmt"
	"slices"

	pb "unseen/unseenv1"
)

const maxThreshold = 255

// Probe is a snapshot, laid out for probing. It never changes.
type Probe struct {
	namespaces []namespace
	// The keys of all their parts again, for the first step of a mask.
	lists  []*list
	groups []group
}

type namespace struct {
	threshold int
	parts     []part
}

type part struct {
	keys       keySet
	exceptions []uint64
	// The namespace's threshold if the part counts, and otherwise 1.
	longestRun int
}

// keySet is a list or a Bloom filter.
type keySet interface {
	has(key uint64) bool
}

// New checks the namespaces of a message from [Decode], and lays them out.
func New(message *pb.Snapshot) (Probe, error) {
	namespaces := make([]namespace, len(message.Namespaces))
	for i, encoded := range message.Namespaces {
		var err error
		if namespaces[i], err = newNamespace(encoded); err != nil {
			return Probe{}, fmt.Errorf("namespaces[%d]: %w", i, err)
		}
	}

	var lists []*list
	var filters []*bloom
	for _, n := range namespaces {
		for _, p := range n.parts {
			switch keys := p.keys.(type) {
			case *list:
				lists = append(lists, keys)
			case *bloom:
				filters = append(filters, keys)
			}
		}
	}
	return Probe{namespaces: namespaces, lists: lists, groups: groupFilters(filters)}, nil
}

func newNamespace(message *pb.SnapshotNamespace) (namespace, error) {
	if message.Threshold < 1 || message.Threshold > maxThreshold {
		return namespace{}, fmt.Errorf("the threshold is %d, and must be 1 to %d", message.Threshold, maxThreshold)
	}
	n := namespace{threshold: int(message.Threshold), parts: make([]part, len(message.Parts))}
	for i, encoded := range message.Parts {
		var err error
		if n.parts[i], err = newPart(encoded, n.threshold); err != nil {
			return namespace{}, fmt.Errorf("parts[%d]: %w", i, err)
		}
	}
	return n, nil
}

func newPart(message *pb.SnapshotPart, threshold int) (part, error) {
	exceptions, err := ascendingKeys("exceptions", message.Exceptions)
	if err != nil {
		return part{}, err
	}
	p := part{exceptions: exceptions, longestRun: 1}
	if message.Counts {
		p.longestRun = threshold
	}
	switch {
	case (len(message.Keys) > 0) == (len(message.Blocks) > 0):
		err = errors.New("it must have either keys or blocks")
	case message.Seed > maxSeed:
		err = fmt.Errorf("the seed is %d, and the limit is %d", message.Seed, maxSeed)
	case len(message.Keys) > 0:
		p.keys, err = newList(message.Keys)
	default:
		p.keys, err = newBloom(message.Blocks, message.Salt, message.Seed)
	}
	return p, err
}

// Hides reports whether the post with this hash is hidden.
func (p Probe) Hides(hash uint64) bool {
	for _, n := range p.namespaces {
		runs := 0
		for i := range n.parts {
			runs += n.parts[i].run(hash)
			if runs >= n.threshold {
				return true
			}
		}
	}
	return false
}

// Mask is Hides for many posts. It first finds the few whose key(0) some part may have, and then works
// out the verdicts of only those.
func (p Probe) Mask(hashes []uint64) []bool {
	found := newPlaces(len(hashes))
	for _, l := range p.lists {
		l.sift(hashes, found)
	}
	for _, g := range p.groups {
		g.sift(hashes, found)
	}
	mask := make([]bool, len(hashes))
	for place := range found.all() {
		mask[place] = p.Hides(hashes[place])
	}
	return mask
}

// run is how many impressions of a post the part has.
func (p *part) run(hash uint64) int {
	run := 0
	for run < p.longestRun && p.keys.has(hash^mix(uint64(run))) {
		run++
	}
	if run > 0 {
		if _, excepted := slices.BinarySearch(p.exceptions, hash); excepted {
			return 0
		}
	}
	return run
}

// mix is splitmix64's finalizer.
func mix(x uint64) uint64 {
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}
