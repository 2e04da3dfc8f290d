package unseen

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"errors"
	"math"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protowire"
)

type hexBytes []byte

func (b *hexBytes) UnmarshalText(text []byte) (err error) {
	*b, err = hex.AppendDecode(nil, text)
	return err
}

type vector struct {
	Name     string
	Snapshot hexBytes
	Posts    int
	Hidden   []int
}

func readVectors(t testing.TB) (snapshots, malformed []vector) {
	data, err := os.ReadFile("../../tests/fixtures/snapshot-vectors.json")
	if err != nil {
		t.Fatal(err)
	}
	var file struct{ Snapshots, Malformed []vector }
	if err := json.Unmarshal(data, &file); err != nil || len(file.Snapshots) == 0 || len(file.Malformed) == 0 {
		t.Fatal("no vectors: ", err)
	}
	return file.Snapshots, file.Malformed
}

func TestASnapshotHidesWhatTheVectorsSayAlsoOnceSaved(t *testing.T) {
	vectors, _ := readVectors(t)
	for _, v := range vectors {
		want := make([]bool, v.Posts)
		for _, row := range v.Hidden {
			want[row] = true
		}
		original := must(ParseSnapshot(v.Snapshot))(t)
		clear(v.Snapshot)
		saved := must(ParseSnapshot(must(original.MarshalBinary())(t)))(t)
		for _, snapshot := range []*Snapshot{original, saved} {
			if !slices.Equal(snapshot.Hidden(NewCatalog(posts(v.Posts))), want) {
				t.Errorf("%s: the mask differs", v.Name)
			}
			if !slices.Equal(convertAll(posts(v.Posts), snapshot.Hides), want) {
				t.Errorf("%s: single probes differ", v.Name)
			}
		}
	}
}

func TestMalformedBytesAreRefused(t *testing.T) {
	vectors, malformed := readVectors(t)
	for _, v := range malformed {
		if _, err := ParseSnapshot(v.Snapshot); !errors.Is(err, ErrBadSnapshot) {
			t.Errorf("%s: got %v", v.Name, err)
		}
	}
	for _, v := range vectors {
		saved := must(must(ParseSnapshot(v.Snapshot))(t).MarshalBinary())(t)
		for length := range saved {
			if _, err := ParseSnapshot(saved[:length]); !errors.Is(err, ErrBadSnapshot) {
				t.Fatalf("%s, cut to %d bytes: got %v", v.Name, length, err)
			}
		}
	}
}

func TestBytesPastALimitAreRefusedBeforeTheyAreDecoded(t *testing.T) {
	// An empty field 3 is a namespace in a snapshot, and a part in a namespace.
	tag := protowire.AppendTag(nil, 3, protowire.BytesType)
	empties := bytes.Repeat(protowire.AppendBytes(tag, nil), 2<<20)
	for cause, data := range map[string][]byte{
		"bytes":      make([]byte, 32<<20+1),
		"namespaces": empties,
		"parts":      protowire.AppendBytes(tag, empties),
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := ParseSnapshot(data)
		runtime.ReadMemStats(&after)
		allocated := after.TotalAlloc - before.TotalAlloc
		if !errors.Is(err, ErrBadSnapshot) || !strings.Contains(err.Error(), cause) || allocated > uint64(len(data)) {
			t.Errorf("too many %s: got %v, after allocating %d bytes", cause, err, allocated)
		}
	}
}

func FuzzAnyBytesAreRefusedOrProbedConsistently(f *testing.F) {
	vectors, malformed := readVectors(f)
	for _, v := range slices.Concat(vectors, malformed) {
		f.Add([]byte(v.Snapshot))
	}
	ids := posts(600)
	catalog := NewCatalog(ids)
	f.Fuzz(func(t *testing.T, data []byte) {
		snapshot, err := ParseSnapshot(data)
		if err != nil {
			return
		}
		saved := must(ParseSnapshot(must(snapshot.MarshalBinary())(t)))(t)
		if !slices.Equal(snapshot.Hidden(catalog), convertAll(ids, saved.Hides)) {
			t.Error("the mask differs from single probes of the saved copy")
		}
	})
}

func TestALiveSnapshotDescribesItselfAndMasksRows(t *testing.T) {
	client := connect(t, startServer(t))
	must(client.MarkSeen(t.Context(), MarkSeenRequest{UserID: "ann", PostIDs: []string{"p1", "p3"}}))(t)
	snapshot := must(client.GetSnapshot(t.Context(), GetSnapshotRequest{UserID: "ann", Namespaces: []string{"default", "shown"}}))(t)
	want := []SnapshotNamespace{{Name: "default", Threshold: 1, MarkCount: 2}, {Name: "shown", Threshold: 3}}
	for i, got := range snapshot.Namespaces() {
		// Two hashes can be equal, so even a list may have a rate above 0.
		got.EstimatedFalsePositiveRate = 0
		if got != want[i] {
			t.Errorf("got %+v, want %+v", got, want[i])
		}
	}

	catalog := NewCatalog(posts(4))
	if got := must(snapshot.HiddenRows(catalog, []int{3, 0, 3}))(t); !slices.Equal(got, []bool{true, false, true}) {
		t.Errorf("got %v", got)
	}
	for _, row := range []int{-1, 4} {
		if _, err := snapshot.HiddenRows(catalog, []int{row}); status.Code(err) != codes.InvalidArgument {
			t.Errorf("row %d gave %v", row, err)
		}
	}
}

func TestAnIntegerIDIsItsDecimalText(t *testing.T) {
	texts := []string{"-9223372036854775808", "0", "42"}
	var catalog Catalog
	catalog.AddInts(math.MinInt64, 0, 42)
	if !slices.Equal(catalog.rows(), NewCatalog(texts).rows()) {
		t.Error("the catalogues differ")
	}
	got := append(IDs([]int64{math.MinInt64, 0, 42}), IDs([]uint64{math.MaxUint64})...)
	if !slices.Equal(got, append(texts, "18446744073709551615")) {
		t.Errorf("got %v", got)
	}
}

func TestACatalogCanGrowWhileItIsProbed(t *testing.T) {
	vectors, _ := readVectors(t)
	v := slices.MaxFunc(vectors, func(a, b vector) int { return len(a.Hidden) - len(b.Hidden) })
	snapshot := must(ParseSnapshot(v.Snapshot))(t)
	want := snapshot.Hidden(NewCatalog(posts(v.Posts)))
	var catalog Catalog
	var readers sync.WaitGroup
	for chunk := range slices.Chunk(posts(v.Posts), 100) {
		catalog.Add(chunk...)
		readers.Go(func() {
			if mask := snapshot.Hidden(&catalog); len(mask) == 0 || !slices.Equal(mask, want[:len(mask)]) {
				t.Error("the mask differs")
			}
		})
	}
	readers.Wait()
}
