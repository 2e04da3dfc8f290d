package probe

import (
	"encoding/binary"
	"fmt"
	"math/bits"
	"slices"
)

// list is an exact set of keys.
type list struct {
	keys []uint64
	// Each key sets two bits of one word. With 32 bits or more for a key, under 1% of other keys pass.
	// Its length is a power of two.
	sieve []uint64
}

func newList(data []byte) (*list, error) {
	keys, err := ascendingKeys("keys", data)
	if err != nil {
		return nil, err
	}
	sieve := make([]uint64, 1<<bits.Len(uint(len(keys)/2)))
	for _, key := range keys {
		sieve[sieveWord(sieve, key)] |= sieveBits(key)
	}
	return &list{keys: keys, sieve: sieve}, nil
}

func ascendingKeys(field string, data []byte) ([]uint64, error) {
	if len(data)%8 != 0 {
		return nil, fmt.Errorf("%s has %d bytes, which is not a multiple of 8", field, len(data))
	}
	keys := make([]uint64, len(data)/8)
	for i := range keys {
		keys[i] = binary.LittleEndian.Uint64(data[8*i:])
		if i > 0 && keys[i] <= keys[i-1] {
			return nil, fmt.Errorf("%s[%d] is not above the one before", field, i)
		}
	}
	return keys, nil
}

func sieveWord(sieve []uint64, key uint64) uint64 {
	return key >> 12 & uint64(len(sieve)-1)
}

func sieveBits(key uint64) uint64 {
	return 1<<(key&63) | 1<<(key>>6&63)
}

func mayHave(sieve []uint64, key uint64) bool {
	return sieveBits(key)&^sieve[sieveWord(sieve, key)] == 0
}

func (l *list) has(key uint64) bool {
	if !mayHave(l.sieve, key) {
		return false
	}
	_, found := slices.BinarySearch(l.keys, key)
	return found
}

// sift adds the place of every hash that the list has, and of few others.
func (l *list) sift(hashes []uint64, found places) {
	sieve := l.sieve
	for i, hash := range hashes {
		if mayHave(sieve, hash) {
			found.add(i)
		}
	}
}
