// Protogen writes the Go code of the .proto files that it is given, beside them.
// It is protoc-gen-go with a compiler that is written in Go, so that nobody needs protoc.
package main

import (
	"context"
	"errors"
	"log"
	"os"

	"github.com/bufbuild/protocompile"
	gengo "google.golang.org/protobuf/cmd/protoc-gen-go/internal_gengo"
	"google.golang.org/protobuf/compiler/protogen"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/types/pluginpb"
)

func main() {
	for _, path := range os.Args[1:] {
		if err := generate(path); err != nil {
			log.Fatal(err)
		}
	}
}

func generate(path string) error {
	compiler := protocompile.Compiler{
		Resolver: protocompile.WithStandardImports(&protocompile.SourceResolver{}), SourceInfoMode: protocompile.SourceInfoStandard,
	}
	compiled, err := compiler.Compile(context.Background(), path)
	if err != nil {
		return err
	}
	request := &pluginpb.CodeGeneratorRequest{FileToGenerate: []string{path}, Parameter: new("paths=source_relative")}
	imports := compiled[0].Imports()
	for i := range imports.Len() {
		request.ProtoFile = append(request.ProtoFile, protodesc.ToFileDescriptorProto(imports.Get(i)))
	}
	request.ProtoFile = append(request.ProtoFile, protodesc.ToFileDescriptorProto(compiled[0]))
	plugin, err := protogen.Options{}.New(request)
	if err != nil {
		return err
	}
	gengo.GenerateFile(plugin, plugin.FilesByPath[path])
	response := plugin.Response()
	if response.Error != nil {
		return errors.New(response.GetError())
	}
	return os.WriteFile(response.File[0].GetName(), []byte(response.File[0].GetContent()), 0o644)
}
