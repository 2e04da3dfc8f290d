package probe

import "slices"

const (
	// A cell has one column for each bit of two words.
	columns = 128
	// Fewer columns for the blocks of sliced filters would take too many cells.
	minRoom = 32
)

// group has filters with one salt, as most of a user's are. A key has the same 16 bits in each, so
// the group tests it against up to 128 blocks at once, in a cell that has one block in each column.
//
// Filters that also share a seed have a key's block at the same fraction of their lengths. Those are
// sliced: the range of fractions is cut into cells, and a cell has just the blocks that reach into it.
// Small filters with other seeds are whole in every cell.
type group struct {
	sliced []*bloom
	whole  []*bloom
	// The columns that are left for the sliced filters' blocks, after two spare ones for each of them.
	room int
}

func groupFilters(filters []*bloom) []group {
	bySeed := groupBySeed(filters)
	// The largest come first, since slicing saves the most columns there.
	slices.SortStableFunc(bySeed, func(a, b group) int { return blockCount(b.sliced) - blockCount(a.sliced) })

	var groups []group
	latest := make(map[uint64]int)
	for _, g := range bySeed {
		salt, blocks := g.sliced[0].salt, blockCount(g.sliced)
		if i, found := latest[salt]; found && groups[i].room-blocks >= minRoom {
			groups[i].whole = append(groups[i].whole, g.sliced...)
			groups[i].room -= blocks
		} else {
			latest[salt] = len(groups)
			groups = append(groups, g)
		}
	}
	return groups
}

func groupBySeed(filters []*bloom) []group {
	type hashing struct{ salt, multiplier uint64 }
	var groups []group
	latest := make(map[hashing]int)
	for _, filter := range filters {
		key := hashing{filter.salt, filter.multiplier}
		i, found := latest[key]
		if !found || groups[i].room-2 < minRoom {
			i = len(groups)
			latest[key] = i
			groups = append(groups, group{room: columns})
		}
		groups[i].sliced = append(groups[i].sliced, filter)
		groups[i].room -= 2
	}
	return groups
}

func blockCount(filters []*bloom) int {
	blocks := 0
	for _, filter := range filters {
		blocks += len(filter.blocks)
	}
	return blocks
}

// sift adds the place of every hash that one of the filters has. It also adds the few that match a
// block other than their own.
func (g group) sift(hashes []uint64, found places) {
	// Of a filter's B blocks, fewer than B / cellCount + 2 reach into one cell, so none runs out of columns.
	cellCount := (blockCount(g.sliced) + g.room - 1) / g.room
	// With fewer posts, or a single filter, making the cells costs more than it saves.
	const postsWorthACell = 256
	if len(g.sliced)+len(g.whole) == 1 || len(hashes) < cellCount*postsWorthACell {
		for _, filter := range slices.Concat(g.sliced, g.whole) {
			filter.sift(hashes, found)
		}
		return
	}

	// They are made anew, so that a snapshot need not keep them.
	cells := make([]cell, cellCount)
	for i := range cells {
		cells[i].fill(g.blocksOfCell(i, cellCount))
	}
	siftCells(cells, g.sliced[0].salt, g.sliced[0].multiplier, hashes, found)
}

func (g group) blocksOfCell(index, cellCount int) []block {
	blocks := make([]block, 0, columns)
	for _, filter := range g.sliced {
		// In 64 bits, since the products can pass 32.
		length := int64(len(filter.blocks))
		first := int64(index) * length / int64(cellCount)
		last := (int64(index+1)*length - 1) / int64(cellCount)
		blocks = append(blocks, filter.blocks[first:last+1]...)
	}
	for _, filter := range g.whole {
		blocks = append(blocks, filter.blocks...)
	}
	return blocks
}
