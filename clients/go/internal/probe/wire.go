package probe

import (
	"errors"
	"fmt"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	pb "unseen/unseenv1"
)

const (
	scheme        = 1
	maxBytes      = 32 << 20
	maxNamespaces = 32
	maxParts      = 1 << 20

	// The numbers of Snapshot.namespaces and SnapshotNamespace.parts.
	namespacesField protowire.Number = 3
	partsField      protowire.Number = 3
)

// Decode reads a snapshot's message, and checks all but its namespaces' contents, which [New] does.
func Decode(data []byte) (*pb.Snapshot, error) {
	if len(data) > maxBytes {
		return nil, fmt.Errorf("it has %d bytes, and the limit is %d", len(data), maxBytes)
	}
	if err := checkCounts(data); err != nil {
		return nil, err
	}
	var message pb.Snapshot
	if err := (proto.UnmarshalOptions{DiscardUnknown: true}).Unmarshal(data, &message); err != nil {
		return nil, notProtobuf(err)
	}
	switch {
	case message.Scheme == 0:
		return nil, errors.New("it has no scheme, so it may have been cut short")
	case message.Scheme != scheme:
		return nil, fmt.Errorf("it has scheme %d, and this client reads only scheme %d", message.Scheme, scheme)
	case !message.TakenAt.IsValid():
		return nil, errors.New("it has no taken_at from the years 1 to 9999")
	case len(message.Namespaces) == 0:
		return nil, errors.New("it has no namespace")
	}
	return &message, nil
}

// Encode writes the scheme last, so that a copy which is cut short has none and is refused.
func Encode(message *pb.Snapshot) ([]byte, error) {
	data, err := proto.Marshal(&pb.Snapshot{TakenAt: message.GetTakenAt(), Namespaces: message.GetNamespaces()})
	if err != nil {
		return nil, err
	}
	return proto.MarshalOptions{}.MarshalAppend(data, &pb.Snapshot{Scheme: message.GetScheme()})
}

// checkCounts runs before the decoder, which would allocate over 100 bytes for each empty part of 2.
func checkCounts(snapshot []byte) error {
	var namespaces, parts int
	countPart := func([]byte) error {
		if parts++; parts > maxParts {
			return fmt.Errorf("it has more than %d parts", maxParts)
		}
		return nil
	}
	return eachMessage(snapshot, namespacesField, func(namespace []byte) error {
		if namespaces++; namespaces > maxNamespaces {
			return fmt.Errorf("it has more than %d namespaces", maxNamespaces)
		}
		return eachMessage(namespace, partsField, countPart)
	})
}

// eachMessage visits the items of a repeated field, still encoded.
func eachMessage(data []byte, field protowire.Number, visit func([]byte) error) error {
	for len(data) > 0 {
		number, wireType, length := protowire.ConsumeField(data)
		if length < 0 {
			return notProtobuf(protowire.ParseError(length))
		}
		if number == field {
			// The decoder would skip it as unknown, and the snapshot would hide too little.
			if wireType != protowire.BytesType {
				return notProtobuf(fmt.Errorf("field %d has wire type %d", number, wireType))
			}
			_, _, tagLength := protowire.ConsumeTag(data)
			item, _ := protowire.ConsumeBytes(data[tagLength:])
			if err := visit(item); err != nil {
				return err
			}
		}
		data = data[length:]
	}
	return nil
}

func notProtobuf(err error) error {
	return fmt.Errorf("it is not a Snapshot message: %w", err)
}
