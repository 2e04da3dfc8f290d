package probe

import (
	"iter"
	"math/bits"
)

// places is a set of places in a list of hashes. It has one bit for each, so that a sparse one is quick to walk.
type places []uint64

func newPlaces(count int) places {
	return make(places, (count+63)/64)
}

func (p places) add(place int) {
	p[place/64] |= 1 << (place % 64)
}

func (p places) all() iter.Seq[int] {
	return func(yield func(int) bool) {
		for i, word := range p {
			for ; word != 0; word &= word - 1 {
				if !yield(64*i + bits.TrailingZeros64(word)) {
					return
				}
			}
		}
	}
}
