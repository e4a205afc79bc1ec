package codec

import "testing"

func TestOverCarriesUnknownMembersAlong(t *testing.T) {
	type item struct {
		N int `json:",omitzero"`
	}
	type record struct {
		Name   string          `json:",omitzero"`
		ByName map[string]item `json:",omitzero"`
		List   []item          `json:",omitzero"`
	}
	for _, c := range []struct {
		old  string
		next record
		want string
	}{
		{`{"Name":"a","Later":1970670598291982290}`, record{}, `{"Later":1970670598291982290}`},
		{`{"ByName":{"x":{"N":1,"Later":1},"y":{"Later":2}}}`, record{ByName: map[string]item{"x": {2}, "z": {}}}, `{"ByName":{"x":{"Later":1,"N":2},"z":{}}}`},
		{`{"List":[{"Later":1},{"Later":2}]}`, record{List: []item{{}, {5}}}, `{"List":[{"Later":1},{"Later":2,"N":5}]}`},
		{`{"List":[{"N":1,"Later":1},{"N":2,"Later":2}]}`, record{List: []item{{2}, {3}}}, `{"List":[{"N":2,"Later":2},{"N":3}]}`},
		{`{"Name":7,"Later":1}`, record{Name: "mended"}, `{"Name":"mended"}`},
		{`{"name":"a"}`, record{Name: "b"}, `{"Name":"b"}`},
		{``, record{Name: "new"}, `{"Name":"new"}`},
	} {
		if got, err := Over([]byte(c.old), c.next); err != nil || string(got) != c.want {
			t.Errorf("%+v over %s is %s, %v; want %s", c.next, c.old, got, err, c.want)
		}
	}
}
