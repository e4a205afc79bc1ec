package cli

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

// output is the only way by which a command prints, so that no text reaches a
// terminal raw. Results go to standard output, and notes for people to standard
// error. The first failure to write is returned by flush.
type output struct {
	json       bool
	noProgress bool
	stdout     *bufio.Writer
	stderr     io.Writer
	err        error
}

func newOutput(cmd *cobra.Command) *output {
	asJSON := cmd.Flag("json")
	return &output{
		json:   asJSON != nil && asJSON.Value.String() == "true",
		stdout: bufio.NewWriter(cmd.OutOrStdout()), stderr: cmd.ErrOrStderr(),
	}
}

// withJSON gives a command the flag --json.
func withJSON(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().Bool("json", false, "print JSON, for programs")
	return cmd
}

func (o *output) flush() error { return cmp.Or(o.err, o.stdout.Flush()) }

// printf prints one line.
func (o *output) printf(format string, args ...any) {
	fmt.Fprintln(o.stdout, line(fmt.Sprintf(format, args...)))
}

// printBlock prints text of any number of lines after a head.
func (o *output) printBlock(head, text string) {
	if text == "" {
		head = strings.TrimRight(head, " ")
	}
	fmt.Fprintln(o.stdout, line(head)+paragraph(text, strings.Repeat(" ", len(head))))
}

// notef prints one line to standard error, after all results so far.
func (o *output) notef(format string, args ...any) {
	o.err = o.flush()
	fmt.Fprintln(o.stderr, line(fmt.Sprintf(format, args...)))
}

// encode returns v as one line of JSON. Raw parts keep their digits.
func (o *output) encode(v any) string {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	o.err = cmp.Or(o.err, encoder.Encode(v))
	return harmlessJSON(strings.TrimSuffix(text.String(), "\n"))
}

func (o *output) printJSON(v any) { fmt.Fprintln(o.stdout, o.encode(v)) }

// rawText returns arguments or a result as one line, or nothing if there are none.
func (o *output) rawText(raw json.RawMessage) string {
	if len(raw) == 0 || string(raw) == "null" {
		return ""
	}
	return o.encode(raw)
}

// A field is a line of a description. One with no value is left out.
type field struct{ name, value string }

func (o *output) printFields(fields ...field) {
	for _, f := range fields {
		if f.value != "" {
			o.printBlock(fmt.Sprintf("%-14s", f.name+":"), f.value)
		}
	}
}

// A listing is a table, or with --json an array that has an item on each line.
type listing struct {
	*output
	table   *tabwriter.Writer
	columns []string
	n       int
}

const (
	maxCell    = 200 // the longest name
	rowsAtOnce = 1000
)

func (o *output) list(columns ...string) *listing {
	return &listing{output: o, table: tabwriter.NewWriter(o.stdout, 0, 0, 2, ' ', 0), columns: columns}
}

// add adds an item, given both for JSON and as its cells.
func (l *listing) add(item any, cells ...string) {
	l.n++
	switch {
	case l.json && l.n == 1:
		fmt.Fprint(l.stdout, "[\n", l.encode(item))
	case l.json:
		fmt.Fprint(l.stdout, ",\n", l.encode(item))
	case l.n == 1:
		l.addRow(l.columns)
		fallthrough
	default:
		l.addRow(cells)
	}
	// A table is held until its columns' widths are known, so a long one goes out in parts.
	if l.n%rowsAtOnce == 0 && !l.json {
		l.err = cmp.Or(l.err, l.table.Flush())
	}
}

func (l *listing) addRow(cells []string) {
	safe := make([]string, len(cells))
	for i, cell := range cells {
		safe[i] = line(clip(cmp.Or(cell, "-"), maxCell))
	}
	fmt.Fprintln(l.table, strings.Join(safe, "\t"))
}

// end finishes the listing, and tells people why if it is empty.
func (l *listing) end(ifEmpty string) {
	switch {
	case l.json && l.n == 0:
		fmt.Fprintln(l.stdout, "[]")
	case l.json:
		fmt.Fprintln(l.stdout, "\n]")
	case l.n == 0:
		l.notef("%s", ifEmpty)
	default:
		l.err = cmp.Or(l.err, l.table.Flush())
	}
}
