package azurequeue

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/errand/errand/internal/base/rawbody"
)

func FuzzTextComesBackExactly(f *testing.F) {
	for _, text := range []string{"", " ", "test", "null", ` {"a": 1e999} `, bom + "[]", bom + bom + "1", "<&>\u2028\uFFFD\x00", "\xff", "QR==", "MTIz\r\n NDU2\t\n"} {
		f.Add(text)
		f.Add(encode(text))
	}
	f.Fuzz(func(t *testing.T, text string) {
		for _, encoding := range []Encoding{Base64, Plain} {
			for _, form := range []rawbody.Form{"", rawbody.JSON, rawbody.Text, rawbody.Bytes} {
				p, err := pack(text, encoding, form)
				if err != nil {
					if encoding == Plain && (form == "" || form == rawbody.Bytes || form == rawbody.Text && utf8.ValidString(text)) {
						t.Fatalf("%q is refused as %q: %v", text, form, err)
					}
					continue
				}
				if back, err := p.text(); back != text || err != nil || !json.Valid(p.args) || !utf8.Valid(p.args) {
					t.Fatalf("%q in %s as %q has the arguments %s, and comes back as %q, %v", text, encoding, form, p.args, back, err)
				}
			}
		}
	})
}

func TestChangedArgumentsAreNoPoisonCopy(t *testing.T) {
	p, err := pack(encode(`{"a":1}`), Base64, rawbody.JSON)
	check(t, err)
	p.args = json.RawMessage(`{"sealed":"…"}`)
	if text, err := p.text(); err == nil || !strings.Contains(err.Error(), "middleware") {
		t.Errorf("got %q, %v", text, err)
	}
}
