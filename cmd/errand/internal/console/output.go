package console

import (
	"bufio"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"
)

// Output is the only way by which a command prints, so that no text reaches a
// terminal raw. Results go to standard output, and notes for people to standard
// error. Flush returns the first failure to write.
type Output struct {
	JSON       bool // The command was given --json.
	OnTerminal bool // Standard output is a terminal.
	NoProgress bool
	stdout     *bufio.Writer
	stderr     io.Writer
	err        error
}

// New returns the output of a command.
func New(cmd *cobra.Command) *Output {
	asJSON := cmd.Flag("json")
	return &Output{
		JSON: asJSON != nil && asJSON.Value.String() == "true", OnTerminal: IsTerminal(cmd.OutOrStdout()),
		stdout: bufio.NewWriter(cmd.OutOrStdout()), stderr: cmd.ErrOrStderr(),
	}
}

// Flush writes what is buffered.
func (o *Output) Flush() error { return cmp.Or(o.err, o.stdout.Flush()) }

// Printf prints one line.
func (o *Output) Printf(format string, args ...any) {
	fmt.Fprintln(o.stdout, Line(fmt.Sprintf(format, args...)))
}

// PrintBlock prints text of any number of lines after a head.
func (o *Output) PrintBlock(head, text string) {
	if text == "" {
		head = strings.TrimRight(head, " ")
	}
	fmt.Fprintln(o.stdout, Line(head)+Paragraph(text, strings.Repeat(" ", len(head))))
}

// Notef prints one line to standard error, after all results so far.
func (o *Output) Notef(format string, args ...any) {
	o.err = o.Flush()
	fmt.Fprintln(o.stderr, Line(fmt.Sprintf(format, args...)))
}

// encode returns v as one line of JSON. Raw parts keep their digits.
func (o *Output) encode(v any) string {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	o.err = cmp.Or(o.err, encoder.Encode(v))
	return harmlessJSON(strings.TrimSuffix(text.String(), "\n"))
}

// PrintJSON prints v as one line.
func (o *Output) PrintJSON(v any) { fmt.Fprintln(o.stdout, o.encode(v)) }

// RawText returns arguments or a result as one line, or nothing if there are none.
func (o *Output) RawText(raw json.RawMessage) string {
	if len(raw) == 0 || string(raw) == "null" {
		return ""
	}
	return o.encode(raw)
}

// A Field is the name and the value of a line in a description.
type Field [2]string

// PrintFields prints the fields that have a value.
func (o *Output) PrintFields(fields []Field) {
	for _, f := range fields {
		if name, value := f[0], f[1]; value != "" {
			o.PrintBlock(fmt.Sprintf("%-14s", name+":"), value)
		}
	}
}

// A Listing is a table, or with --json an array that has an item on each line.
type Listing struct {
	*Output
	table   *tabwriter.Writer
	columns []string
	n       int
}

const (
	// MaxCell is the width of the widest cell, which the longest name fits.
	MaxCell    = 200
	rowsAtOnce = 1000
)

// List begins a listing, which the caller must end.
func (o *Output) List(columns ...string) *Listing {
	return &Listing{Output: o, table: tabwriter.NewWriter(o.stdout, 0, 0, 2, ' ', 0), columns: columns}
}

// Add adds an item, given both for JSON and as its cells.
func (l *Listing) Add(item any, cells ...string) {
	l.n++
	switch {
	case l.JSON && l.n == 1:
		fmt.Fprint(l.stdout, "[\n", l.encode(item))
	case l.JSON:
		fmt.Fprint(l.stdout, ",\n", l.encode(item))
	case l.n == 1:
		l.AddRow(l.columns)
		fallthrough
	default:
		l.AddRow(cells)
	}
	// A table is held until its columns' widths are known, so a long one goes out in parts.
	if l.n%rowsAtOnce == 0 && !l.JSON {
		l.err = cmp.Or(l.err, l.table.Flush())
	}
}

// AddRow adds a row to the table that is not an item of its own.
func (l *Listing) AddRow(cells []string) {
	safe := make([]string, len(cells))
	for i, cell := range cells {
		safe[i] = Line(Clip(cmp.Or(cell, "-"), MaxCell))
	}
	fmt.Fprintln(l.table, strings.Join(safe, "\t"))
}

// End finishes the listing, and tells people why if it is empty.
func (l *Listing) End(ifEmpty string) {
	switch {
	case l.JSON && l.n == 0:
		fmt.Fprintln(l.stdout, "[]")
	case l.JSON:
		fmt.Fprintln(l.stdout, "\n]")
	case l.n == 0:
		l.Notef("%s", ifEmpty)
	default:
		l.err = cmp.Or(l.err, l.table.Flush())
	}
}
