package probe

const (
	// A cell has one column for each bit of a word.
	columns = 64
	// Each filter can waste two columns of a cell, so more would leave too few.
	maxGroupFilters = 16
)

// group has filters with the same salt and seed, as most of a user's are. It tests a key against all
// of them at once, since the key has the same 16 bits in each, and its blocks are at the same
// fraction of each filter's length.
//
// That range of fractions is cut into equal cells. A cell has every block that reaches into it, one
// to a column. A post then costs 16 loads, however many filters there are.
type group []*bloom

// cell is up to 64 blocks, transposed: for each lane and bit, the columns whose block has it set.
type cell [16 * 32]uint64

func groupFilters(filters []*bloom) []group {
	type hashing struct{ salt, multiplier uint64 }
	var groups []group
	latest := make(map[hashing]int)
	for _, filter := range filters {
		key := hashing{filter.salt, filter.multiplier}
		i, found := latest[key]
		if !found || len(groups[i]) == maxGroupFilters {
			i = len(groups)
			latest[key] = i
			groups = append(groups, nil)
		}
		groups[i] = append(groups[i], filter)
	}
	return joinSmall(groups)
}

// joinSmall joins groups of one salt that fit a single cell together. That cell has all their blocks,
// so their seeds do not matter. Seeds differ in a namespace with costly posts.
func joinSmall(groups []group) []group {
	var joined []group
	latest := make(map[uint64]int)
	for _, g := range groups {
		i, found := latest[g[0].salt]
		if found && joined[i].blockCount()+g.blockCount() <= columns {
			joined[i] = append(joined[i], g...)
		} else {
			latest[g[0].salt] = len(joined)
			joined = append(joined, g)
		}
	}
	return joined
}

func (g group) blockCount() int {
	blocks := 0
	for _, filter := range g {
		blocks += len(filter.blocks)
	}
	return blocks
}

// sift adds the place of every hash that one of the filters has. It also adds the few that
// match a block beside their own.
func (g group) sift(hashes []uint64, found places) {
	cellCount := g.cellCount()
	// Making a cell takes about as long as testing this many posts against two filters.
	const postsWorthACell = 256
	if len(g) == 1 || len(hashes) < cellCount*postsWorthACell {
		for _, filter := range g {
			filter.sift(hashes, found)
		}
		return
	}

	// They take twice the filters' memory, and are made anew so that a snapshot need not keep them.
	cells := make([]cell, cellCount)
	for i := range cells {
		g.fill(&cells[i], i, cellCount)
	}
	salt, multiplier := g[0].salt, g[0].multiplier
	for i, hash := range hashes {
		c := &cells[scale(hash*multiplier, len(cells))]
		mixed := mix(hash ^ salt)
		low, high := uint32(mixed), uint32(mixed>>32)
		// Written out, because the compiler unrolls no loop.
		matches := c.at(0, low) & c.at(1, low) & c.at(2, low) & c.at(3, low)
		matches &= c.at(4, low) & c.at(5, low) & c.at(6, low) & c.at(7, low)
		matches &= c.at(8, high) & c.at(9, high) & c.at(10, high) & c.at(11, high)
		matches &= c.at(12, high) & c.at(13, high) & c.at(14, high) & c.at(15, high)
		if matches != 0 {
			found.add(i)
		}
	}
}

func (c *cell) at(lane int, word uint32) uint64 {
	return c[32*lane+int(laneBit(lane, word))]
}

// cellCount is enough for no cell to run out of columns: of a filter's B blocks, fewer than
// B / cells + 2 reach into one.
func (g group) cellCount() int {
	blocks := g.blockCount()
	if blocks <= columns {
		return 1
	}
	room := columns - 2*len(g)
	return (blocks + room - 1) / room
}

// fill makes c the cell with this index.
func (g group) fill(c *cell, index, cellCount int) {
	column := 0
	for _, filter := range g {
		// In 64 bits, since the products can pass 32.
		blocks := int64(len(filter.blocks))
		first := int64(index) * blocks / int64(cellCount)
		last := (int64(index+1)*blocks - 1) / int64(cellCount)
		for _, b := range filter.blocks[first : last+1] {
			for pair, bits := range b {
				c[columns*pair+column] = bits
			}
			column++
		}
	}
	for start := 0; start < len(c); start += columns {
		transpose((*[columns]uint64)(c[start:]))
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
