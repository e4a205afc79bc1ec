package bundle

import (
	"bytes"
	"slices"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
	"golang.org/x/text/transform"
)

// ByteOrderMark is what some editors put at the start of a text file.
const ByteOrderMark = "\ufeff"

// DecodeText converts a file to UTF-8, by its byte-order mark if it has one. Bytes that are not text become U+FFFD.
func DecodeText(data []byte) []byte {
	decoder := unicode.BOMOverride(unicode.UTF8.NewDecoder())
	if bytes.HasPrefix(data, []byte("\xff\xfe\x00\x00")) || bytes.HasPrefix(data, []byte("\x00\x00\xfe\xff")) {
		decoder = utf32.UTF32(utf32.LittleEndian, utf32.UseBOM).NewDecoder()
	}
	text, _, _ := transform.Bytes(decoder, data) // These decoders replace what they cannot read.
	return text
}

// UnixText returns a script as a shell can read it, or as it is if it has a binary payload.
func UnixText(data []byte) []byte {
	text := bytes.TrimPrefix(data, []byte(ByteOrderMark))
	if slices.ContainsFunc([]string{"\xff\xfe", "\xfe\xff", "\x00\x00\xfe\xff"}, func(mark string) bool { return bytes.HasPrefix(data, []byte(mark)) }) {
		text = DecodeText(data)
	}
	switch {
	case bytes.Contains(text, []byte{0}):
		return data
	case !bytes.Contains(text, []byte("\n")):
		return bytes.ReplaceAll(text, []byte("\r"), []byte("\n"))
	}
	return bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n"))
}
