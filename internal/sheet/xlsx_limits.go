package sheet

import (
	"archive/zip"
	"bufio"
	"bytes"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"path"
	"strings"

	"golang.org/x/net/html/charset"
)

// A small zip file can unpack to any size, so a workbook is measured before excelize opens it.
const (
	maxUnpacked = 2 << 30
	// maxRatio is far above that of real sheets, which shrink about ten times.
	maxRatio = 200
	// maxLoaded bounds the parts that excelize holds in memory: all but large sheets and strings.
	maxLoaded = 32 << 20
	maxParts  = 10_000
	maxSheets = 100
	// maxLoadedTags bounds the XML that it decodes in memory, and maxStringTags its index of strings.
	maxLoadedTags = 1_000_000
	maxStringTags = 32_000_000
	maxDepth      = 100
)

func checkWorkbook(file string) error {
	book, err := zip.OpenReader(file)
	if err != nil {
		return unreadable(err)
	}
	defer func() { _ = book.Close() }()
	if len(book.File) > maxParts {
		return tooLarge("has over %d parts", maxParts)
	}
	var unpacked, loaded uint64
	for _, part := range book.File {
		// The zip reader fails on a part that is larger than it says.
		size := min(part.UncompressedSize64, maxUnpacked+1)
		name := strings.ToLower(strings.ReplaceAll(part.Name, `\`, "/"))
		maxTags, hasCells := maxLoadedTags, name == "xl/sharedstrings.xml" || strings.Contains(name, "worksheets") && path.Ext(name) == ".xml"
		switch unpacked += size; {
		case size > maxRowBytes && name == "xl/sharedstrings.xml":
			maxTags = maxStringTags
		case size > maxRowBytes && strings.HasPrefix(name, "xl/worksheets/sheet"):
			maxTags = maxUnpacked / len("<c>")
		default:
			loaded += size
		}
		switch extension := path.Ext(name); {
		case unpacked > maxUnpacked:
			return tooLarge("unpacks to over %d GiB", maxUnpacked>>30)
		case size > maxRowBytes && size/maxRatio > part.CompressedSize64:
			return tooLarge("has a part that unpacks to over %d times its size", maxRatio)
		case loaded > maxLoaded:
			return tooLarge("has over %d MiB of styles, pictures and other small parts", maxLoaded>>20)
		case extension == ".xml" || extension == ".rels" || maxTags > maxLoadedTags:
			if err := checkXML(part, maxTags); err != nil {
				return err
			}
		}
		if hasCells {
			if err := checkSyntax(part); err != nil {
				return err
			}
		}
	}
	return nil
}

// checkXML bounds what would fill an XML decoder's memory.
func checkXML(part *zip.File, maxTags int) error {
	content, err := part.Open()
	if err != nil {
		return unreadable(err)
	}
	defer func() { _ = content.Close() }()
	text := bufio.NewReaderSize(content, maxRowBytes)
	depth := 0
	for tags := 0; ; tags++ {
		// A piece is a tag without its "<", and the text that follows it.
		piece, err := text.ReadSlice('<')
		switch tag, _, _ := bytes.Cut(piece, []byte(">")); {
		case tags == 0 || len(tag) == 0 || tag[0] == '?' || tag[0] == '!' || tag[len(tag)-1] == '/':
		case tag[0] == '/':
			depth--
		default:
			depth++
		}
		switch {
		case errors.Is(err, bufio.ErrBufferFull):
			return tooLarge("has a cell of over %d MiB", maxRowBytes>>20)
		case depth > maxDepth:
			return tooLarge("nests over %d elements", maxDepth)
		case tags > maxTags:
			return tooLarge("has a part with over %d tags", int64(maxTags))
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return unreadable(err)
		}
	}
}

// checkSyntax finds XML that is cut short or malformed, at which excelize would end a sheet with no error.
func checkSyntax(part *zip.File) error {
	content, err := part.Open()
	if err != nil {
		return unreadable(err)
	}
	defer func() { _ = content.Close() }()
	decoder := xml.NewDecoder(content)
	decoder.CharsetReader = charset.NewReaderLabel
	for err == nil {
		_, err = decoder.Token()
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return unreadable(fmt.Errorf("%.80q is cut short or malformed: %w", part.Name, err))
}

func tooLarge(what string, limit int64) error {
	return fmt.Errorf("the workbook %s, which is the limit: save the table as CSV", fmt.Sprintf(what, limit))
}
