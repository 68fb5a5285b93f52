package tenter_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/base64"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	"google.golang.org/grpc/codes"

	"tenter.example/tenter"
)

var (
	png, _ = base64.StdEncoding.DecodeString(
		"iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==")
	pdf = []byte("%PDF-1.4\n%%EOF\n")
	dot = tenter.Media{MediaType: "image/png", Data: png, Name: "dot.png"}
)

// startStudio returns a client of a server whose worker has job as its function, and a tool that draws a dot.
func startStudio(t *testing.T, job tenter.Handler) *tenter.Client {
	server := startServer(t, media)
	startWorker(t, server.connection(), job, func(w *tenter.Worker) {
		draw := returning(tenter.Media{Data: png, Name: "dot.png"})
		w.Tools = []tenter.Tool{{Name: "draw", Description: "Draws a dot.", Run: draw}}
	})
	return server.client()
}

// shown returns the files in the last request to a model.
func shown(t *testing.T, client *tenter.Client, all events) (files []tenter.Value) {
	t.Helper()
	calls := all.of("llm_call")
	call := calls[len(calls)-1]
	prompt := must(client.GetPrompt(t.Context(), call.GetRunId(), call.GetSeq()))(t)
	for _, part := range regexp.MustCompile(`"(?:url|file_data)":"(sha256:\w+)"`).FindAllStringSubmatch(string(prompt), -1) {
		files = append(files, must(client.GetValue(t.Context(), call.GetRunId(), part[1]))(t))
	}
	return files
}

func TestImageFromAFileAndPDFFromBytesReachTheModel(t *testing.T) {
	client, path := startServer(t, media).client(), filepath.Join(t.TempDir(), "dot.png")
	check(t, os.WriteFile(path, png, 0o600))
	inputs := map[string]any{"dot": must(tenter.ReadMedia(path))(t), "report": tenter.Media{Data: pdf, Name: "report.pdf"}}
	thread := must(client.Spawn(t.Context(), tenter.Task{Goal: "Look", Inputs: inputs}))(t)
	report := tenter.Media{MediaType: "application/pdf", Data: pdf, Name: "report.pdf"}
	equal(t, shown(t, client, must(readTo(thread, ""))(t)), []tenter.Value{dot, report})
}

func TestFunctionGetsALargeFileThatReadsBackByteForByte(t *testing.T) {
	seen := make(chan tenter.Media, 1)
	client := startStudio(t, func(_ context.Context, call *tenter.Call) (any, error) {
		seen <- call.Inputs["file"].(tenter.Media)
		return call.Inputs["file"], nil
	})
	noise := make([]byte, 5<<20)
	rand.Read(noise)
	data := slices.Concat(png, noise)
	task := tenter.Task{Goal: "Echo", Profile: "job", Inputs: map[string]any{"file": tenter.Media{Data: data, Name: "big"}}}
	output := must(client.Run(t.Context(), task))(t).Output.(tenter.Media)
	for _, file := range []tenter.Media{<-seen, output} {
		equal(t, []any{file.MediaType, file.Name, bytes.Equal(file.Data, data)}, []any{"image/png", "big", true})
	}
}

func TestToolsImageIsInItsResultAndTheModelIsShownIt(t *testing.T) {
	client := startStudio(t, returning(nil))
	all := must(readTo(must(client.Spawn(t.Context(), tenter.Task{Goal: "Draw", Profile: "painter"}))(t), ""))(t)
	references := all.of("tool_result")[0].GetToolResult().GetMedia()
	equal(t, len(references), 1)
	equal(t, must(client.GetValue(t.Context(), references[0].RunId, references[0].Key))(t), tenter.Value(dot))
	equal(t, shown(t, client, all), []tenter.Value{dot})
}

func TestWhatIsNotOneImageOrPDFIsRefused(t *testing.T) {
	words := tenter.Media{Data: []byte("words"), Name: "photo.png"}
	client := startStudio(t, returning(words))
	refusal := func(input any) error {
		return errorOf(client.Run(t.Context(), tenter.Task{Goal: "Look", Inputs: map[string]any{"photo": input}}))
	}
	refused := asError(t, refusal(words))
	equal(t, refused.Code, codes.InvalidArgument)
	contains(t, refused.Error(), "not a PNG, JPEG")
	contains(t, refusal(&dot).Error(), "cannot be sent here")
	contains(t, refusal([]tenter.Media{dot}).Error(), "cannot be sent here")
	contains(t, refusal(tenter.Media{Data: png, Name: "\xff"}).Error(), "valid UTF-8")
	forged := must(client.Run(t.Context(), tenter.Task{Goal: "Forge", Profile: "job"}))(t)
	contains(t, forged.GetError().GetMessage(), "not a PNG, JPEG")
}
