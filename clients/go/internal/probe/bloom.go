package probe

import (
	"encoding/binary"
	"fmt"
)

const (
	blockBytes = 64
	maxSeed    = 65535
)

var laneMultipliers = [16]uint32{
	0x6a09e667, 0xbb67ae85, 0x3c6ef373, 0xa54ff53b, 0x510e527f, 0x9b05688d, 0x1f83d9ab, 0x5be0cd19,
	0xcbbb9d5d, 0x629a292b, 0x9159015b, 0x152fecd9, 0x67332667, 0x8eb44a87, 0xdb0c2e0d, 0x47b5481d,
}

// block has 16 lanes as 8 pairs, so that one AND tests two.
type block [8]uint64

// bloom is a sealed filter.
type bloom struct {
	blocks     []block
	salt       uint64
	multiplier uint64
}

func newBloom(data []byte, salt uint64, seed uint32) (*bloom, error) {
	if len(data)%blockBytes != 0 {
		return nil, fmt.Errorf("blocks has %d bytes, which is not a multiple of %d", len(data), blockBytes)
	}
	blocks := make([]block, len(data)/blockBytes)
	for i := range blocks {
		for pair := range blocks[i] {
			blocks[i][pair] = binary.LittleEndian.Uint64(data[blockBytes*i+8*pair:])
		}
	}
	return &bloom{blocks: blocks, salt: salt, multiplier: mix(uint64(seed)+1) | 1}, nil
}

// scale maps the high half of x evenly onto 0 to n - 1.
func scale(x uint64, n int) uint64 {
	return (x >> 32) * uint64(n) >> 32
}

// laneBit returns a key's bit in a lane. word is that lane's half of the mixed key.
func laneBit(lane int, word uint32) uint32 {
	return word * laneMultipliers[lane] >> 27
}

// missing returns those of a key's two bits in a pair of lanes that are not set.
func (b *block) missing(pair int, word uint32) uint64 {
	return (1<<laneBit(2*pair, word) | 1<<32<<laneBit(2*pair+1, word)) &^ b[pair]
}

func (f *bloom) has(key uint64) bool {
	b := &f.blocks[scale(key*f.multiplier, len(f.blocks))]
	mixed := mix(key ^ f.salt)
	low, high := uint32(mixed), uint32(mixed>>32)
	// About half of a lane's bits are set. A branch after 6 lanes is thus nearly always taken, where one
	// after each lane could not be predicted.
	if b.missing(0, low)|b.missing(1, low)|b.missing(2, low) != 0 {
		return false
	}
	return b.missing(3, low)|b.missing(4, high)|b.missing(5, high)|b.missing(6, high)|b.missing(7, high) == 0
}

// sift adds the place of every hash that the filter has.
func (f *bloom) sift(hashes []uint64, found places) {
	for i, hash := range hashes {
		if f.has(hash) {
			found.add(i)
		}
	}
}
