// The Go client's driver for the conformance suite. ../../conformance/README.md has the protocol.
package main

import (
	"encoding/json"
	"errors"
	"io"
	"log"
	"os"

	"google.golang.org/grpc/status"

	"unseen"
)

type object = map[string]any

func main() {
	input := json.NewDecoder(os.Stdin)
	// As floats, large integer ids would lose digits.
	input.UseNumber()
	output := json.NewEncoder(os.Stdout)
	var d driver
	for {
		var c command
		if err := input.Decode(&c); err == io.EOF {
			return
		} else if err != nil {
			log.Fatal(err)
		}
		answer, err := d.run(c)
		if err != nil {
			answer = object{"error": object{"code": errorCode(err), "message": err.Error()}}
		}
		if err := output.Encode(answer); err != nil {
			log.Fatal(err)
		}
	}
}

func errorCode(err error) string {
	if _, ok := errors.AsType[*unseen.MarksLeftError](err); ok {
		return "MARKS_LEFT"
	}
	switch {
	case errors.Is(err, unseen.ErrQueueFull):
		return "QUEUE_FULL"
	case errors.Is(err, unseen.ErrClosed):
		return "CLOSED"
	case errors.Is(err, unseen.ErrBadSnapshot):
		return "BAD_SNAPSHOT"
	}
	return codeName(status.Code(err))
}
