package probe

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"testing"

	"github.com/zeebo/xxh3"

	pb "unseen/unseenv1"
)

// hexNumber is a 64-bit number of the test vectors.
type hexNumber uint64

func (n *hexNumber) UnmarshalText(text []byte) error {
	number, err := strconv.ParseUint(string(text), 16, 64)
	*n = hexNumber(number)
	return err
}

type vectors struct {
	Hashes []struct {
		ID   string
		Keys []hexNumber
	}
	Bits []struct {
		Key, Salt     hexNumber
		Seed          uint32
		Blocks, Block int
		Bits          [16]int
	}
}

func readVectors(t *testing.T) vectors {
	data, err := os.ReadFile("../../../../tests/fixtures/snapshot-vectors.json")
	if err != nil {
		t.Fatal(err)
	}
	var v vectors
	if err := json.Unmarshal(data, &v); err != nil || len(v.Hashes) == 0 || len(v.Bits) == 0 {
		t.Fatal("no vectors: ", err)
	}
	return v
}

func TestKeysAreThoseOfTheVectors(t *testing.T) {
	for _, vector := range readVectors(t).Hashes {
		for n, want := range vector.Keys {
			if got := xxh3.HashString(vector.ID) ^ mix(uint64(n)); got != uint64(want) {
				t.Errorf("key(%d) of %q is %x, want %x", n, vector.ID, got, want)
			}
		}
	}
}

func TestAFilterNeedsEachBitOfTheVectors(t *testing.T) {
	for _, vector := range readVectors(t).Bits {
		data := make([]byte, vector.Blocks*blockBytes)
		for lane, bit := range vector.Bits {
			binary.LittleEndian.PutUint32(data[vector.Block*blockBytes+4*lane:], 1<<bit)
		}
		filter, err := newBloom(data, uint64(vector.Salt), vector.Seed)
		if err != nil || !filter.has(uint64(vector.Key)) {
			t.Fatalf("a filter with the bits of %x lacks it: %v", vector.Key, err)
		}
		whole := filter.blocks[vector.Block]
		for lane, bit := range vector.Bits {
			filter.blocks[vector.Block] = whole
			filter.blocks[vector.Block][lane/2] &^= 1 << (lane%2*32 + bit)
			if filter.has(uint64(vector.Key)) {
				t.Errorf("a filter has %x without its bit in lane %d", vector.Key, lane)
			}
		}
	}
}

func encodeKeys(keys []uint64) []byte {
	var data []byte
	for _, key := range slices.Compact(slices.Sorted(slices.Values(keys))) {
		data = binary.LittleEndian.AppendUint64(data, key)
	}
	return data
}

// seal builds a filter lane by lane, as docs/snapshots.md has it.
func seal(keys []uint64, bitsAKey int, salt uint64, seed uint32) *pb.SnapshotPart {
	blocks := uint64(len(keys)*bitsAKey/512 + 1)
	data := make([]byte, blocks*blockBytes)
	for _, key := range keys {
		block := (key * (mix(uint64(seed)+1) | 1) >> 32) * blocks >> 32
		for lane, multiplier := range laneMultipliers {
			word := uint32(mix(key^salt) >> (lane / 8 * 32))
			bit := word * multiplier >> 27
			data[int(block)*blockBytes+4*lane+int(bit/8)] |= 1 << (bit % 8)
		}
	}
	return &pb.SnapshotPart{Blocks: data, Salt: salt, Seed: seed}
}

func randomHashes(random *rand.Rand, count int) []uint64 {
	hashes := make([]uint64, count)
	for i := range hashes {
		hashes[i] = random.Uint64()
	}
	return hashes
}

func randomPart(random *rand.Rand, hashes []uint64) *pb.SnapshotPart {
	keys := []uint64{random.Uint64()}
	var exceptions []uint64
	for _, hash := range hashes {
		if random.IntN(8) == 0 {
			for n := range 1 + random.Uint64N(3) {
				keys = append(keys, hash^mix(n))
			}
		}
		if random.IntN(20) == 0 {
			exceptions = append(exceptions, hash)
		}
	}
	part := &pb.SnapshotPart{Keys: encodeKeys(keys)}
	if random.IntN(3) > 0 {
		// So few bits make false positives common.
		part = seal(keys, 4+random.IntN(16), random.Uint64N(2), random.Uint32N(3))
	}
	part.Counts = random.IntN(2) == 0
	part.Exceptions = encodeKeys(exceptions)
	return part
}

func TestAMaskAgreesWithSingleProbes(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	verdicts := map[bool]int{}
	for _, posts := range []int{0, 1, 100, 1000, 5000} {
		for range 10 {
			hashes := randomHashes(random, posts)
			var message pb.Snapshot
			for range 1 + random.IntN(3) {
				namespace := &pb.SnapshotNamespace{Threshold: 1 + random.Uint32N(4)}
				for range random.IntN(12) {
					namespace.Parts = append(namespace.Parts, randomPart(random, hashes))
				}
				message.Namespaces = append(message.Namespaces, namespace)
			}
			probe, err := New(&message)
			if err != nil {
				t.Fatal(err)
			}
			for i, hidden := range probe.Mask(hashes) {
				if hidden != probe.Hides(hashes[i]) {
					t.Fatalf("the mask has %v at place %d of %d", hidden, i, posts)
				}
				verdicts[hidden]++
			}
		}
	}
	if verdicts[true] < 1000 || verdicts[false] < 1000 {
		t.Errorf("too few of one verdict to prove anything: %v", verdicts)
	}
}

func TestAGroupMissesNoKeyWhateverItsFiltersSizes(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for _, filterCount := range []int{2, 3, 8, 20, 100} {
		for _, mostKeys := range []int{1, 50, 1000} {
			// The others make the mask long enough for cells.
			others := randomHashes(random, 20_000)
			hashes := slices.Clone(others)
			var filters []*bloom
			for range filterCount {
				keys := randomHashes(random, 1+random.IntN(mostKeys))
				seed := random.Uint32N(8) / 6
				filter, err := newBloom(seal(keys, 24, 7, seed).Blocks, 7, seed)
				if err != nil {
					t.Fatal(err)
				}
				filters = append(filters, filter)
				hashes = append(hashes, keys...)
			}
			found := newPlaces(len(hashes))
			for _, g := range groupFilters(filters) {
				g.sift(hashes, found)
			}
			all := slices.Collect(found.all())
			passed, _ := slices.BinarySearch(all, len(others))
			if len(all)-passed != len(hashes)-len(others) {
				t.Errorf("%d filters of up to %d keys: a key was missed", filterCount, mostKeys)
			}
			if passed > len(others)/20 {
				t.Errorf("%d filters of up to %d keys: %d other hashes passed", filterCount, mostKeys, passed)
			}
		}
	}
}

// BenchmarkMask is for profiling. Its users have sealed filters as full as the server's, and one list.
func BenchmarkMask(b *testing.B) {
	for _, user := range []struct{ filters, marksEach, seeds int }{{8, 340, 3}, {8, 340, 8}, {24, 4000, 3}} {
		b.Run(fmt.Sprintf("marks=%d/seeds=%d", (user.filters+1)*user.marksEach, user.seeds), func(b *testing.B) {
			random := rand.New(rand.NewPCG(1, 2))
			hashes := randomHashes(random, 200_000)
			slice := func(n int) []uint64 { return hashes[n*user.marksEach : (n+1)*user.marksEach] }
			parts := []*pb.SnapshotPart{{Keys: encodeKeys(slice(user.filters))}}
			for n := range user.filters {
				parts = append(parts, seal(slice(n), 22, 7, uint32(n%user.seeds)))
			}
			probe, err := New(&pb.Snapshot{Namespaces: []*pb.SnapshotNamespace{{Threshold: 1, Parts: parts}}})
			if err != nil {
				b.Fatal(err)
			}
			random.Shuffle(len(hashes), func(i, j int) { hashes[i], hashes[j] = hashes[j], hashes[i] })
			for b.Loop() {
				probe.Mask(hashes)
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*len(hashes)), "ns/post")
		})
	}
}
