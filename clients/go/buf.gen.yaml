# Generates unseenv1. The generators are pinned in a module of their own, which users never download.
version: v2
plugins:
  - local: [go, -C, tools, tool, protoc-gen-go]
    out: .
    opt: module=unseen
  - local: [go, -C, tools, tool, protoc-gen-go-grpc]
    out: .
    opt: module=unseen
inputs:
  - directory: ../../proto
