package tenter

import (
	"os"
	"path/filepath"

	"tenter.example/tenter/tenterv1"
)

// Media is a Value that holds a PNG, JPEG, GIF, WebP or PDF file of at most 20 MiB. A model is shown it as such.
type Media struct {
	// MediaType is, for example, image/png. The server sets it from the bytes, so you need not.
	MediaType string
	Data      []byte
	// Name is the file's, if it has one.
	Name string
}

func (Media) isValue() {}

// ReadMedia reads an image or a PDF, and keeps its name without the folders.
func ReadMedia(path string) (Media, error) {
	data, err := os.ReadFile(path)
	return Media{Data: data, Name: filepath.Base(path)}, err
}

func (m Media) message() *tenterv1.Media {
	return &tenterv1.Media{MediaType: m.MediaType, Data: m.Data, Name: m.Name}
}
