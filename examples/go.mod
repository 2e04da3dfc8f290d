module ranker

go 1.26.0

require (
	golang.org/x/sync v0.23.0
	unseen v0.0.0
)

require (
	github.com/zeebo/xxh3 v1.2.1 // indirect
	golang.org/x/net v0.60.0 // indirect
	golang.org/x/sys v0.48.0 // indirect
	golang.org/x/text v0.42.0 // indirect
	google.golang.org/genproto/googleapis/rpc v0.0.0-20260817212433-ac3dfec99bb1 // indirect
	google.golang.org/grpc v1.85.0 // indirect
	google.golang.org/protobuf v1.36.12 // indirect
)

replace unseen => ../clients/go
