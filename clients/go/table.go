package tenter

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"google.golang.org/protobuf/proto"

	"tenter.example/tenter/tenterv1"
)

// Table is a Value that holds a table file, as it was saved. The server reads it, and [Table.With] can tell it how.
type Table struct {
	Format tenterv1.TableFormat
	Data   []byte
}

// TableWithSettings is a Value that holds a table file and how to read it. One in which nothing is set comes back from
// the server as a [Table].
type TableWithSettings struct {
	Table
	Settings TableSettings
}

// TableSettings says how to read a table file. The server works out what is unset, and refuses what the format has no
// use for.
type TableSettings struct {
	// Separator is for CSV and TSV: one ASCII character, such as ";", a tab or a space.
	Separator string
	// HeaderLine is the line or row that names the columns, from 1. Those above it are skipped.
	HeaderLine uint32
	// NoHeader says that no line names the columns, so they are column_1, column_2 and so on.
	NoHeader bool
	// FirstDataLine is the first line or row of data. Those between the header and it, such as units, are not read.
	FirstDataLine uint32
	// LastDataLine is the last line or row of data; it may be past the end. Those below it are not read, and none up to
	// it is skipped as a note, a comment or a total.
	LastDataLine uint32
	// Sheet is for XLSX: a sheet's name, or else its number from 1.
	Sheet string
	// DecimalMark is "." or ",". The other may group thousands.
	DecimalMark string
	// DateOrder says how to read a date such as 01/02/03.
	DateOrder tenterv1.DateOrder
	// MissingValues are the texts that stand for no value. Nil keeps the usual ones, such as NA, and an empty list
	// means that only blanks are missing.
	MissingValues []string
	// Encoding is for CSV and TSV: a WHATWG label, such as windows-1252. The default is UTF-8, and a byte-order mark
	// overrides either.
	Encoding string
}

func (Table) isValue() {}

// ReadTable reads a table file, whose suffix gives the format.
func ReadTable(path string) (Table, error) {
	format := tenterv1.TableFormat_value["TABLE_FORMAT_"+strings.ToUpper(strings.TrimPrefix(filepath.Ext(path), "."))]
	if format == 0 {
		return Table{}, fmt.Errorf("tenter: %s is not a .csv, .tsv, .xlsx or .parquet file", path)
	}
	data, err := os.ReadFile(path)
	return Table{Format: tenterv1.TableFormat(format), Data: data}, err
}

// With returns the same file, to be read by these settings.
func (t Table) With(settings TableSettings) TableWithSettings {
	return TableWithSettings{Table: t, Settings: settings}
}

func (t TableWithSettings) message() *tenterv1.Table {
	table := &tenterv1.Table{Format: t.Format, Data: t.Data}
	s := t.Settings
	settings := &tenterv1.TableSettings{
		Separator: s.Separator, HeaderLine: s.HeaderLine, NoHeader: s.NoHeader, Sheet: s.Sheet,
		DecimalMark: s.DecimalMark, DateOrder: s.DateOrder, MissingValues: names(s.MissingValues), Encoding: s.Encoding,
		FirstDataLine: s.FirstDataLine, LastDataLine: s.LastDataLine,
	}
	if proto.Size(settings) > 0 {
		table.Settings = settings
	}
	return table
}

// decodeTable takes the format and the settings from any one piece, and the data of all.
func decodeTable(piece *tenterv1.Table, data []byte) Value {
	table, s := Table{Format: piece.GetFormat(), Data: data}, piece.GetSettings()
	if proto.Size(s) == 0 {
		return table
	}
	settings := TableSettings{
		Separator: s.Separator, HeaderLine: s.HeaderLine, NoHeader: s.NoHeader, Sheet: s.Sheet,
		DecimalMark: s.DecimalMark, DateOrder: s.DateOrder, Encoding: s.Encoding,
		FirstDataLine: s.FirstDataLine, LastDataLine: s.LastDataLine,
	}
	if s.MissingValues != nil {
		// An empty list arrives as nil, which would mean unset.
		settings.MissingValues = append([]string{}, s.MissingValues.Names...)
	}
	return table.With(settings)
}
