package process

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"regexp"
	"strings"
	"sync"
	"unicode/utf8"
)

// MaxLine is the length at which a line of output is broken.
const MaxLine = 32 << 10

var lineBuffers = sync.Pool{New: func() any { return bufio.NewReaderSize(nil, MaxLine) }}

func readLines(r io.Reader, emit func(string)) {
	lines := lineBuffers.Get().(*bufio.Reader)
	defer lineBuffers.Put(lines)
	lines.Reset(r)
	for carried, broken := "", false; ; {
		data, err := lines.ReadSlice('\n')
		full := errors.Is(err, bufio.ErrBufferFull)
		whole := len(data)
		if full {
			whole = wholeRunes(data)
		}
		line := carried + string(bytes.TrimSuffix(bytes.TrimSuffix(data[:whole], []byte("\n")), []byte("\r")))
		if line != "" || err == nil && !broken {
			emit(plainText(line))
		}
		carried, broken = string(data[whole:]), full
		if err != nil && !full {
			return
		}
	}
}

// wholeRunes returns the length of data without a character that is cut short.
func wholeRunes(data []byte) int {
	for i := len(data) - 1; i > len(data)-utf8.UTFMax; i-- {
		if utf8.RuneStart(data[i]) && !utf8.FullRune(data[i:]) {
			return i
		}
	}
	return len(data)
}

// colourCode matches a terminal's codes for colour and emphasis, which PowerShell
// and others write even to a pipe.
var colourCode = regexp.MustCompile("\x1b\\[[0-9;:]*m")

// plainText returns a line as UTF-8 without colours.
func plainText(line string) string {
	if !utf8.ValidString(line) {
		line = decodeLegacy(line)
	}
	if strings.Contains(line, "\x1b") {
		line = colourCode.ReplaceAllString(line, "")
	}
	return line
}
