// Package envdpb has the messages of envd's Connect services. `make generate` writes it from envd.proto.
package envdpb
