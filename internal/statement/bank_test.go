package statement

import (
	"strings"
	"testing"
	"time"

	"github.com/xuri/excelize/v2"

	"github.com/caddyidempotency/caddy-idempotency/internal/record"
)

func TestRowsThatAreNoPayments(t *testing.T) {
	b := booksOf("unknown pay-2", "unknown 1500", "confirmed pay-3")
	const statement = "Account 7\n\nDate;Text;Ref;Amount\n1.3.2027;Transfer;pay-3;5,00\n"
	const released, held = "absent[pay-2! 1500!]", "absent[pay-2 1500] ambiguous[]"
	for rows, wanted := range map[string]string{
		"1.3.2027;Opening balance;;100,00\n31.3.2027;Balance carried forward;;9,00\n": released,
		"31.3.2027;;Closing balance;9,00\n":                                           released,
		"2.3.2027;Account fee;;1,00\n2.3.2027;Transfer;X-9;5,00\n":                    released + " unrecorded[X-9] ambiguous[]",
		"2.3.2027;Cash;NOTPROVIDED;1,00\n2.3.2027;Cash;NOTPROVIDED;1,00\n":            released + " ambiguous[ ]",
		"2.3.2027;Transfer;;-5,00\n":                                                  released + " ambiguous[]",
		"2.3.2027;Transfer;Total Energies;5,00\n2.3.2027;Transfer;balance:7;5,00\n":   released + " unrecorded[Total Energies balance:7]",

		"2.3.2027;TRANSFER 77;;9,00\n": held,
		"2.3.2027;Transfer;-;9,00\n":   held,
		"2.3.2027;Other;#REF!;9,00\n":  held,
		"2.3.2027;Oth":                 held,

		"2.3.2027;Booked by hand for PAY-2.;;5,00\n":              "absent[1500!] ambiguous[pay-2 ]",
		"Transfer;pay-2;5,00\n":                                   "absent[1500!] unrecorded[5,00] ambiguous[pay-2]",
		"2.3.2027;\"5 inch;a;1,00\n2.3.2027;x;pay-2;1\";b;5,00\n": "absent[1500!] unrecorded[b] ambiguous[pay-2]",
		"Total;;1500;7,00\n":                                      "absent[pay-2!] ambiguous[1500]",
		"Number of entries;;1500;\n":                              "absent[pay-2!] ambiguous[1500]",
		"Total Energies;Transfer;1500;5,00\n":                     "confirm[1500] absent[pay-2!]",
	} {
		want(t, b, statement+rows, query(), wanted)
	}
	want(t, booksOf("unknown a", "confirmed null", "confirmed last"), "ref,text\nnull,cash\nlast,card\n", query(), "absent[a!] ambiguous[null ]")
	want(t, booksOf("unknown a", "confirmed last"), "date,ref,amount\n,,7.00\n1.3.,last,5.00\n", query(), "absent[a!] ambiguous[]")
	want(t, booksOf("unknown declined-1", "confirmed last"), "ref\n41234\nlast\n", query(), "absent[declined-1!] unrecorded[41234]")
}

func TestAConfirmedRecordAfterThePeriodIsProof(t *testing.T) {
	early := query()
	early.Until = start.Add(1500 * time.Millisecond)
	want(t, booksOf("unknown a", "confirmed b"), "ref\nb\n", early, "absent[a!]")
	want(t, booksOf("unknown a", "confirmed b"), "ref\n", early, "absent[a]")
	want(t, booksOf("unknown a", "unknown b"), "ref\nb\n", early, "absent[a]")
	want(t, booksOf("unknown a", "confirmed b", "confirmed b"), "ref\nb\n", early, "absent[a] ambiguous[b]")
	want(t, booksOf("confirmed b", "|", "unknown a"), "ref\nb\nb\n", early, "absent[a] duplicated[b]")
}

func TestOneChangedRowCannotStandForTwoConfirmedRecords(t *testing.T) {
	b := booksOf("unknown a", "confirmed 123456789011", "confirmed 123456789012", "confirmed last")
	const ambiguous = " ambiguous[123456789011 123456789012 1.23457E+11]"
	want(t, b, "ref\n1.23457E+11\nlast\n", query(), "absent[a]"+ambiguous)
	want(t, b, "ref\n1.23457E+11\n1.23457E+11\nlast\n", query(), "absent[a!]"+ambiguous)
	want(t, booksOf("unknown a", "confirmed 042", "confirmed 42", "confirmed last"), "ref\n42\nlast\n", query(), "absent[a] ambiguous[042 42]")
}

func TestARecordNamedInARowWhoseColumnsHaveMovedIsNotReleased(t *testing.T) {
	b := booksOf("confirmed first", "unknown pay-2", "confirmed last")
	const head = "payee,ref,status,note\nAnn,first,booked,\nBob,last,booked,\n"
	booked := query(Condition{"status", "booked"})
	for _, c := range []struct {
		rows   string
		query  Query
		wanted string
	}{
		{"Smith, John,pay-2,booked,\n", query(), "unrecorded[John] ambiguous[pay-2]"},
		{"Smith, John,pay-2,booked\n", query(), "unrecorded[John] ambiguous[pay-2]"},
		{"Cy,pay-2,very, booked\n", booked, "ambiguous[pay-2]"},
		{"booked,pay-2,20\n", booked, "ambiguous[pay-2]"},
		{"Smith, John,pay-2,booked,\n", booked, "ambiguous[pay-2]"},
		{"Cy,pay-2,very, booked,\n", booked, "ambiguous[pay-2]"},
		{"\nday,amount,state,our ref\n4 Jan,20,booked,pay-2\n", query(), "unrecorded[amount 20] ambiguous[pay-2]"},
		{"Cy,bank-77,booked,Payment pay-2.\n", query(), "unrecorded[bank-77] ambiguous[pay-2]"},
		{"Cy,pay-2,failed,pay-2 was declined\n", booked, "absent[pay-2!]"},
		{"Cy,last,failed,pay-2\n", booked, "absent[pay-2!]"},
	} {
		want(t, b, head+c.rows, c.query, c.wanted)
	}
	numbered := booksOf("unknown 500", "unknown 501", "confirmed 502")
	want(t, numbered, "amount,ref,note\n5,502,\n1,500,501,\n", query(), "ambiguous[500 501]")
	want(t, numbered, "amount,ref,note\n100,,Opening balance\n5,502,,\n1,500,,\n", query(), "confirm[500] absent[501!]")
}

func TestAConditionInAnotherCodePageReleasesNothing(t *testing.T) {
	b := booksOf("confirmed first", "unknown pay-2", "confirmed last")
	paid := query(Condition{"status", "pago"}, Condition{"status", "em análise"}, Condition{"status", "оплачен"}, Condition{"status", "in Prüfung"})
	for status, wanted := range map[string]string{
		"em análise": "confirm[pay-2]", "em an\xe1lise": "ambiguous[pay-2]", "em anÃ¡lise": "ambiguous[pay-2]", "em an?lise": "ambiguous[pay-2]",
		"\xee\xef\xeb\xe0\xf7\xe5\xed": "ambiguous[pay-2]", "n\xe3o pago": "absent[pay-2!]", "отклонён": "absent[pay-2!]",
		"em analise": "ambiguous[pay-2]", "in PrÃ¼fung": "ambiguous[pay-2]", "Ð¾Ð¿Ð»Ð°Ñ‡ÐµÐ½": "ambiguous[pay-2]",
	} {
		want(t, b, "ref;status\nfirst;pago\npay-2;"+status+"\nlast;pago\n", paid, wanted)
	}
}

func TestARowOfAnotherOperationConfirmsNothing(t *testing.T) {
	b := booksOf("confirmed bet-1", "unknown bet-1")
	b[0].Namespace = "other"
	const file = "ref,type\nbet-1,debit\n"
	want(t, b, file, query(), "confirm[bet-1]")

	renamed := query()
	renamed.Linked = []string{"other"}
	want(t, b, file, renamed, "ambiguous[bet-1]")

	rollbacks := query(Condition{"type", "debit"})
	rollbacks.Related = []string{"other"}
	want(t, b, file+"bet-1,rollback\n", rollbacks, "ambiguous[bet-1]")
	b[0].State = record.Cancelled
	want(t, b, file, rollbacks, "confirm[bet-1]")
}

func TestTheRowOfAnErasedRecordConfirmsNothing(t *testing.T) {
	b, byOrder := booksOf("confirmed erased", "unknown o-1", "unknown of-another", "unknown later"), query()
	b[0], byOrder.Label = record.Step(b[0], record.Erase{Actor: "ana"}, record.Moment{Now: b[3].CreatedAt}).Record, "order"
	b[2].Caller[0] = 1
	report, err := Match(t.Context(), strings.NewReader("ref\no-1\nof-another\nlater\nfee\n"), byOrder, b, 0, new(Progress))
	if err != nil || lists(report) != "confirm[of-another later] unrecorded[fee] ambiguous[erased o-1]" {
		t.Errorf("got %s, %v", lists(report), err)
	}
}

func TestARecordThatAWorkbookHoldsInAnyFormIsNotReleased(t *testing.T) {
	b := booksOf("unknown 45002", "unknown 45003", "unknown on-page-2", "unknown lost", "confirmed last")
	book := excelize.NewFile()
	_ = book.SetSheetCol("Sheet1", "A1", &[]any{"ref", 45002, "last"})
	_ = book.SetCellInt("Sheet1", "A200", 45003)
	money, _ := book.NewStyle(&excelize.Style{CustomNumFmt: new(`"R$" #,##0.00`)})
	_ = book.SetCellStyle("Sheet1", "A2", "A200", money)
	_, _ = book.NewSheet("more")
	_ = book.SetCellStr("more", "C7", "on-page-2")
	file, _ := book.WriteToBuffer()
	want(t, b, file.String(), query(), "absent[lost!] unrecorded[R$ 45,002.00 R$ 45,003.00] ambiguous[45002 45003 on-page-2]")
}
