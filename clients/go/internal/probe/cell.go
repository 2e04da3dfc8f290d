package probe

// cell is up to 128 blocks, transposed: for each lane and bit, the columns whose block has that bit set.
type cell struct{ low, high halfCell }

type halfCell [16 * 32]uint64

type columnSet struct{ low, high uint64 }

// siftCells adds the place of every hash whose 16 bits are set in some block of its cell.
func siftCells(cells []cell, salt, multiplier uint64, hashes []uint64, found places) {
	for i, hash := range hashes {
		c := &cells[scale(hash*multiplier, len(cells))]
		mixed := mix(hash ^ salt)
		low, high := uint32(mixed), uint32(mixed>>32)
		// Written out, because the compiler unrolls no loop.
		matches := c.at(0, low).and(c.at(1, low)).and(c.at(2, low)).and(c.at(3, low))
		matches = matches.and(c.at(4, low)).and(c.at(5, low)).and(c.at(6, low)).and(c.at(7, low))
		matches = matches.and(c.at(8, high)).and(c.at(9, high)).and(c.at(10, high)).and(c.at(11, high))
		matches = matches.and(c.at(12, high)).and(c.at(13, high)).and(c.at(14, high)).and(c.at(15, high))
		if matches.low|matches.high != 0 {
			found.add(i)
		}
	}
}

func (c *cell) at(lane int, word uint32) columnSet {
	index := 32*lane + int(laneBit(lane, word))
	return columnSet{c.low[index], c.high[index]}
}

func (s columnSet) and(other columnSet) columnSet {
	return columnSet{s.low & other.low, s.high & other.high}
}

func (c *cell) fill(blocks []block) {
	half := min(len(blocks), columns/2)
	c.low.fill(blocks[:half])
	c.high.fill(blocks[half:])
}

func (h *halfCell) fill(blocks []block) {
	for pair := range len(block{}) {
		matrix := (*[64]uint64)(h[64*pair:])
		for column := range blocks {
			matrix[column] = blocks[column][pair]
		}
		transpose(matrix)
	}
}

// transpose exchanges bit j of word i with bit i of word j. It swaps the two off-diagonal quarters
// of the matrix, then those of each quarter, and so on.
func transpose(matrix *[64]uint64) {
	lowHalves := uint64(1<<32 - 1)
	for width := uint(32); width > 0; width /= 2 {
		for start := uint(0); start < 64; start += 2 * width {
			for row := start; row < start+width; row++ {
				upper, lower := &matrix[row%64], &matrix[(row+width)%64]
				differences := (*upper>>(width%64) ^ *lower) & lowHalves
				*upper ^= differences << (width % 64)
				*lower ^= differences
			}
		}
		lowHalves ^= lowHalves << (width / 2)
	}
}
