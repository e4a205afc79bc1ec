package process

import (
	"errors"
	"path/filepath"
	"strings"
	"unicode/utf16"
)

// IsBatch reports whether Windows would start a file through cmd.exe.
func IsBatch(file string) bool {
	extension := strings.ToLower(filepath.Ext(file))
	return extension == ".cmd" || extension == ".bat"
}

// BatchLine joins a batch file's path and its arguments, with quotes around each
// that cmd would split or act on. A program to which the file passes %* gets the same arguments.
func BatchLine(words []string) (string, error) {
	const longest = 8000 // cmd reads 8,191 characters.
	quoted := make([]string, len(words))
	for i, word := range words {
		// No quoting hides these from cmd in a way that the file's own commands also read.
		if i > 0 && strings.ContainsAny(word, "\"%\r\n") {
			return "", errors.New(`an argument of a .cmd or .bat file cannot have %, " or a line break; send it in the job's JSON`)
		}
		quoted[i] = word
		if i == 0 || word == "" || strings.ContainsAny(word, " \t,;=!^&|<>()") {
			quoted[i] = `"` + word + word[len(strings.TrimRight(word, `\`)):] + `"` // Backslashes are doubled before a quote.
		}
	}
	line := strings.Join(quoted, " ")
	if len(utf16.Encode([]rune(line))) > longest {
		return "", errors.New("the arguments of a .cmd or .bat file can have about 8,000 characters; send more in the job's JSON")
	}
	return line, nil
}
