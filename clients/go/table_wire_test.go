package tenter

import (
	"reflect"
	"testing"

	"google.golang.org/protobuf/proto"

	"tenter.example/tenter/tenterv1"
)

var sales = Table{Format: tenterv1.TableFormat_TABLE_FORMAT_CSV, Data: []byte("a\n")}

func TestEachTableSettingIsSentUnderItsNameAndReadBack(t *testing.T) {
	const dayFirst = tenterv1.DateOrder_DATE_ORDER_DAY_FIRST
	for _, each := range []struct {
		value Value
		want  *tenterv1.TableSettings
		back  Value
	}{
		{value: sales},
		{value: sales.With(TableSettings{}), back: sales},
		{value: sales.With(TableSettings{NoHeader: true}), want: &tenterv1.TableSettings{NoHeader: true}},
		{value: sales.With(TableSettings{MissingValues: []string{}}), want: &tenterv1.TableSettings{MissingValues: &tenterv1.Names{}}},
		{
			value: sales.With(TableSettings{
				Separator: ";", HeaderLine: 2, Sheet: "Q1", DecimalMark: ",", DateOrder: dayFirst,
				MissingValues: []string{"-"}, Encoding: "latin1", FirstDataLine: 4, LastDataLine: 9,
			}),
			want: &tenterv1.TableSettings{
				Separator: ";", HeaderLine: 2, Sheet: "Q1", DecimalMark: ",", DateOrder: dayFirst,
				MissingValues: &tenterv1.Names{Names: []string{"-"}}, Encoding: "latin1", FirstDataLine: 4, LastDataLine: 9,
			},
		},
	} {
		sent, err := encodeInput(each.value)
		if err != nil || !proto.Equal(sent.GetTable().GetSettings(), each.want) {
			t.Fatalf("sent %v, %v, want the settings %v", sent, err, each.want)
		}
		if each.back == nil {
			each.back = each.value
		}
		// As on the wire, a clone turns an empty list into a nil one.
		if back, err := joinPieces(proto.CloneOf(sent)); err != nil || !reflect.DeepEqual(back, each.back) {
			t.Fatalf("got %#v, %v, want %#v", back, err, each.back)
		}
	}
}

func TestTableWithSettingsIsNeverSentAsJSON(t *testing.T) {
	table := sales.With(TableSettings{NoHeader: true})
	if sent, err := encodeInput(&table); err == nil {
		t.Fatalf("a pointer was sent as %v", sent)
	}
	if sent, err := encodeData(table); err == nil {
		t.Fatalf("a worker returned %v", sent)
	}
}
