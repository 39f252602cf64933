package sheet

import (
	"archive/zip"
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/xuri/excelize/v2"
	"golang.org/x/text/encoding/unicode"
)

// read describes the rows of a file as line:value.
func read(file string) (string, error) {
	var rows []string
	skipped, err := Read(strings.NewReader(file), []string{"payment ref"}, func(row *Row) error {
		rows = append(rows, fmt.Sprint(row.Sheet, row.Line, ":", row.Values[0]))
		return nil
	})
	return strings.Join(append(rows, skipped...), " "), err
}

func TestCSVReadsTheSameHoweverItWasSaved(t *testing.T) {
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String("n\tPayment Ref\r\n1\té\r\n")
	for file, want := range map[string]string{
		utf16:                                 "2:é",
		"\ufeffPAYMENT_REF\r1,23457E+11\r\rb": "2:1,23457E+11 4:b",
		"sep=;\nPayment ref;2027/03\n\nn; Payment\u00a0Ref. ;note\n1;a;\n;;\n": "5:a",
		"n,payment ref,note\n1,a,5\" disk\n2,\"b\",\"x\ny\"\n3,c\n":            "2:a 3:b 5:c",
		"n,payment ref\n1,a\nx,n,payment ref\n,2,b\npayment ref,n\nc,3\n":      "2:a 4:b 6:c",
		"n|payment ref\n1|a\npayment ref|n\nb|2\n":                             "2:a 4:b",
		"n,payment ref,note\n1,a,payment ref\n2,b,\n":                          "2:a 3:b",
	} {
		if got, err := read(file); got != want || err != nil {
			t.Errorf("%q: got %q, %v; want %q", file, got, err, want)
		}
	}
}

// workbook has the rows in each sheet, with a title above them, after a sheet with no table.
func workbook(t *testing.T, sheets ...string) string {
	book := excelize.NewFile()
	padded, _ := book.NewStyle(&excelize.Style{CustomNumFmt: new("0000")})
	for _, name := range sheets {
		_, _ = book.NewSheet(name)
		_ = book.SetCellStr(name, "A1", "Statement")
		_ = book.SetSheetRow(name, "B3", &[]string{"Payment Ref", "Amount"})
		_ = book.SetSheetCol(name, "B4", &[]int64{42, 123456789012})
		_ = book.SetCellInt(name, "B200", 7)
		if name == "padded" {
			_ = book.SetCellStyle(name, "B4", "B200", padded)
		}
	}
	file, err := book.WriteToBuffer()
	if err != nil {
		t.Fatal(err)
	}
	return file.String()
}

func TestEverySheetOfAWorkbookIsRead(t *testing.T) {
	const want = "a4:42 a5:123456789012 a200:7 padded4:0042 padded5:123456789012 padded200:0007 Sheet1"
	if got, err := read(workbook(t, "a", "padded")); got != want || err != nil {
		t.Fatalf("got %q, %v", got, err)
	}
}

// withSheet replaces the first sheet of a workbook.
func withSheet(t *testing.T, content string) string {
	whole := workbook(t, "a")
	parts, _ := zip.NewReader(strings.NewReader(whole), int64(len(whole)))
	var file bytes.Buffer
	out := zip.NewWriter(&file)
	for _, part := range parts.File {
		if part.Name != "xl/worksheets/sheet1.xml" {
			_ = out.Copy(part)
		}
	}
	sheet, _ := out.Create("xl/worksheets/sheet1.xml")
	_, _ = io.WriteString(sheet, "<worksheet><sheetData>"+content)
	_ = out.Close()
	return file.String()
}

func TestABadFileIsRefusedWithItsCause(t *testing.T) {
	noise := make([]byte, maxRowBytes)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	const end = "</sheetData></worksheet>"
	for words, file := range map[string]string{
		"empty":             "\n\n",
		`"n | ref"`:         "title\nn;ref\n1;a\n",
		"two columns":       "payment ref,Payment Ref\n",
		"line 3: a quote":   "n,payment ref\n1,a\n2,\"b\n3,c\n",
		"over the limit":    "n,payment ref\n1,\"" + strings.Repeat("x\n", maxRowBytes),
		".xls":              "\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1",
		"cannot be read":    workbook(t, "a")[:2000],
		"no header":         workbook(t),
		"cut short":         withSheet(t, "<row><c><v>1</v></c></row>"),
		"illegal character": withSheet(t, "<row><c><v>\v</v></c></row>"+end),
		"entity":            withSheet(t, "<row><c><v>M&S</v></c></row>"+end),
		"times its size":    withSheet(t, strings.Repeat("<row/>", maxRowBytes)+end),
		"nests":             withSheet(t, strings.Repeat("<row>", 1000)),
		"a cell of over":    withSheet(t, fmt.Sprintf("<row><c><v>%x</v></c></row>", noise)+end),
		"1000 cells":        withSheet(t, `<row><c r="XFD1"><v>1</v></c></row>`+end),
	} {
		if got, err := read(file); err == nil || !strings.Contains(err.Error(), words) {
			t.Errorf("%s: got %.100q, %v", words, got, err)
		}
	}
}
