package tenter

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"tenter.example/tenter/tenterv1"
)

// Value is [Text], [JSON], a [Table], a [TableWithSettings], [Media] or, in a worker, a [Frame].
//
// Where this package takes any value, a string is Text, and what is neither a Value nor a [Reference] is marshalled
// as JSON.
type Value interface{ isValue() }

// Text is a Value of plain text.
type Text string

// JSON is a Value that holds one JSON document. Read it with [Decode].
type JSON string

// Reference is an input that copies a value out of an earlier run without downloading it.
type Reference struct{ RunID, Key string }

func (Text) isValue() {}
func (JSON) isValue() {}

// MarshalJSON lets a document be part of a larger one.
func (j JSON) MarshalJSON() ([]byte, error) { return []byte(j), nil }

// Decode stores a value in the variable that into points to, as [json.Unmarshal] does. Text is a JSON string, and a
// Frame a list of rows. Numbers of no declared type become [json.Number], so that large integers survive.
func Decode(value Value, into any) error {
	var source any
	switch value := value.(type) {
	case Text, JSON:
		source = value
	case Frame:
		source = value.Rows()
	default:
		return fmt.Errorf("tenter: cannot decode a value of the type %T", value)
	}
	document, err := json.Marshal(source)
	if err != nil {
		return err
	}
	return unmarshal(string(document), into)
}

func unmarshal(document string, into any) error {
	decoder := json.NewDecoder(strings.NewReader(document))
	decoder.UseNumber()
	return decoder.Decode(into)
}

// textOf is empty for a value that is neither Text nor JSON.
func textOf(value Value) string {
	switch value := value.(type) {
	case Text:
		return string(value)
	case JSON:
		return string(value)
	}
	return ""
}

// toValue applies the rule in the comment on Value.
func toValue(native any) (Value, error) {
	switch native := native.(type) {
	case string:
		return toValue(Text(native))
	case Text:
		if !utf8.ValidString(string(native)) {
			return nil, errors.New("text must be valid UTF-8")
		}
		return native, nil
	case Table:
		return native.With(TableSettings{}), nil
	case TableWithSettings:
		return native, nil
	case Frame:
		return native, nil
	case Media:
		if !utf8.ValidString(native.Name) {
			return nil, errors.New("a file's name must be valid UTF-8")
		}
		return native, nil
	case []byte, *Table, *TableWithSettings, *Frame, *Media, []Media, Reference, *Reference:
		// As JSON, these would arrive as something that nobody meant.
		return nil, fmt.Errorf("a %T cannot be sent here", native)
	}
	document, err := json.Marshal(native)
	if err == nil && !utf8.Valid(document) {
		err = errors.New("JSON must be valid UTF-8")
	}
	return JSON(document), err
}

func encodeInput(native any) (*tenterv1.Value, error) {
	if ref, ok := native.(Reference); ok {
		reference := &tenterv1.Reference{RunId: ref.RunID, Key: ref.Key}
		return &tenterv1.Value{Kind: &tenterv1.Value_Reference{Reference: reference}}, nil
	}
	value, err := toValue(native)
	if err != nil {
		return nil, err
	}
	switch value := value.(type) {
	case Text:
		return &tenterv1.Value{Kind: &tenterv1.Value_Text{Text: string(value)}}, nil
	case JSON:
		return &tenterv1.Value{Kind: &tenterv1.Value_Json{Json: string(value)}}, nil
	case TableWithSettings:
		return &tenterv1.Value{Kind: &tenterv1.Value_Table{Table: value.message()}}, nil
	case Media:
		return &tenterv1.Value{Kind: &tenterv1.Value_Media{Media: value.message()}}, nil
	}
	return nil, errors.New("a Frame is for workers; send a Table")
}

// joinPieces makes one value of pieces that are all of one kind.
func joinPieces(pieces ...*tenterv1.Value) (Value, error) {
	if len(pieces) == 0 {
		return nil, errors.New("tenter: the server sent no piece of the value")
	}
	var data []byte
	for _, piece := range pieces {
		data = append(data, piece.GetText()...)
		data = append(data, piece.GetJson()...)
		data = append(data, piece.GetTable().GetData()...)
		data = append(data, piece.GetMedia().GetData()...)
	}
	switch kind := pieces[0].GetKind().(type) {
	case *tenterv1.Value_Text:
		return Text(data), nil
	case *tenterv1.Value_Json:
		return JSON(data), nil
	case *tenterv1.Value_Table:
		return decodeTable(kind.Table, data), nil
	case *tenterv1.Value_Media:
		return Media{MediaType: kind.Media.GetMediaType(), Data: data, Name: kind.Media.GetName()}, nil
	}
	return nil, errors.New("tenter: the value is of a kind that this version of the client does not know")
}
