package unseen

import (
	"bufio"
	"cmp"
	"context"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc"

	pb "unseen/unseenv1"
)

// Only a test that fails waits this long.
const patience = time.Minute

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		succeeds(t, err)
		return value
	}
}

func succeeds(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func within(t *testing.T, timeout time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), timeout)
	t.Cleanup(cancel)
	return ctx
}

func eventually(t *testing.T, what string, isSo func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !isSo(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("gave up waiting until ", what)
		}
	}
}

func posts(count int) []string {
	ids := make([]string, count)
	for i := range ids {
		ids[i] = "p" + strconv.Itoa(i)
	}
	return ids
}

func connect(t *testing.T, addresses string, options ...Option) *Client {
	client := must(NewClient(addresses, append([]Option{WithTimeout(patience)}, options...)...))(t)
	t.Cleanup(func() { client.Close() })
	return client
}

// startServer runs the real server with the example's namespaces, and returns its address.
func startServer(t *testing.T, variables ...string) string {
	program := must(filepath.Abs(cmp.Or(os.Getenv("UNSEEN_BIN"), "../../target/debug/unseen")))(t)
	config := must(filepath.Abs("../../examples/unseen.toml"))(t)
	server := exec.CommandContext(t.Context(), program, "serve", "--config", config, "--listen", "127.0.0.1:0")
	server.Dir = t.TempDir()
	// Not nil, so that a developer's UNSEEN_STORE is not inherited.
	server.Env = append([]string{}, variables...)
	log := must(server.StderrPipe())(t)
	if err := server.Start(); err != nil {
		t.Fatal("run cargo build, or set UNSEEN_BIN: ", err)
	}
	t.Cleanup(func() { server.Wait() })
	for lines := bufio.NewScanner(log); lines.Scan(); {
		if _, rest, found := strings.Cut(lines.Text(), "serving gRPC address="); found {
			go io.Copy(io.Discard, log)
			return strings.Fields(rest)[0]
		}
		t.Log(lines.Text())
	}
	t.Fatal("the server did not start")
	return ""
}

// mock notes each batch of marks, and answers as the test says.
type mock struct {
	pb.UnimplementedSeenFilterServer
	address string
	answer  func(context.Context, *pb.BatchMarkSeenRequest) (*pb.BatchMarkSeenResponse, error)

	mu       sync.Mutex
	requests []*pb.BatchMarkSeenRequest
}

func startMock(t *testing.T, answer func(context.Context, *pb.BatchMarkSeenRequest) (*pb.BatchMarkSeenResponse, error)) *mock {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))(t)
	m := &mock{address: listener.Addr().String(), answer: answer}
	server := grpc.NewServer()
	pb.RegisterSeenFilterServer(server, m)
	go server.Serve(listener)
	t.Cleanup(server.Stop)
	return m
}

func (m *mock) BatchMarkSeen(ctx context.Context, request *pb.BatchMarkSeenRequest) (*pb.BatchMarkSeenResponse, error) {
	m.mu.Lock()
	m.requests = append(m.requests, request)
	m.mu.Unlock()
	return m.answer(ctx, request)
}

// Filter never answers.
func (m *mock) Filter(ctx context.Context, _ *pb.FilterRequest) (*pb.FilterResponse, error) {
	<-ctx.Done()
	return nil, ctx.Err()
}

func (m *mock) received() []*pb.BatchMarkSeenRequest {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.requests)
}

func acceptAll(context.Context, *pb.BatchMarkSeenRequest) (*pb.BatchMarkSeenResponse, error) {
	return &pb.BatchMarkSeenResponse{}, nil
}

func neverAnswer(ctx context.Context, _ *pb.BatchMarkSeenRequest) (*pb.BatchMarkSeenResponse, error) {
	<-ctx.Done()
	return nil, ctx.Err()
}
