package tenter

import (
	"encoding/json"
	"errors"
	"fmt"

	"tenter.example/tenter/tenterv1"
)

// Frame is a table as a worker gets and returns it: the server has read the file already.
type Frame []Column

// Column is one column of a Frame.
type Column struct {
	Name string
	// Kind is boolean, numeric, datetime, categorical or text. Only the server sets it.
	Kind string
	// Cells arrive as nil, bool, float64 or string. Dates are in ISO 8601.
	Cells []any
}

func (Frame) isValue() {}

// Rows returns each row's cells by the names of their columns.
func (f Frame) Rows() []map[string]any {
	rows := []map[string]any{}
	for _, column := range f {
		for i, cell := range column.Cells {
			if i == len(rows) {
				rows = append(rows, make(map[string]any, len(f)))
			}
			rows[i][column.Name] = cell
		}
	}
	return rows
}

func decodeData(data *tenterv1.Data) (Value, error) {
	switch kind := data.GetKind().(type) {
	case *tenterv1.Data_Text:
		return Text(kind.Text), nil
	case *tenterv1.Data_Json:
		return JSON(kind.Json), nil
	case *tenterv1.Data_Frame:
		frame := make(Frame, len(kind.Frame.GetColumns()))
		for i, column := range kind.Frame.GetColumns() {
			frame[i] = Column{Name: column.GetName(), Kind: column.GetKind()}
			if err := json.Unmarshal([]byte(column.GetCells()), &frame[i].Cells); err != nil {
				return nil, fmt.Errorf("column %q: %w", column.GetName(), err)
			}
		}
		return frame, nil
	case *tenterv1.Data_Media:
		return Media{MediaType: kind.Media.GetMediaType(), Data: kind.Media.GetData(), Name: kind.Media.GetName()}, nil
	}
	return JSON("null"), nil
}

func encodeData(native any) (*tenterv1.Data, error) {
	value, err := toValue(native)
	if err != nil {
		return nil, err
	}
	switch value := value.(type) {
	case Text:
		return &tenterv1.Data{Kind: &tenterv1.Data_Text{Text: string(value)}}, nil
	case JSON:
		return &tenterv1.Data{Kind: &tenterv1.Data_Json{Json: string(value)}}, nil
	case Frame:
		frame := new(tenterv1.Frame)
		for _, column := range value {
			// A nil slice would be marshalled as null.
			cells, err := json.Marshal(append([]any{}, column.Cells...))
			if err != nil {
				return nil, fmt.Errorf("column %q: %w", column.Name, err)
			}
			frame.Columns = append(frame.Columns, &tenterv1.FrameColumn{Name: column.Name, Cells: string(cells)})
		}
		return &tenterv1.Data{Kind: &tenterv1.Data_Frame{Frame: frame}}, nil
	case Media:
		return &tenterv1.Data{Kind: &tenterv1.Data_Media{Media: value.message()}}, nil
	}
	return nil, errors.New("a worker returns a table as a Frame, and not as a Table")
}
