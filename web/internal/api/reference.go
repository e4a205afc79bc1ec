package api

import (
	"context"
	"encoding/json"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"github.com/errand/errand/internal/front/jsonview"
	"github.com/errand/errand/internal/front/operator"
)

// Reference is the OpenAPI document, arranged for reading.
type Reference struct {
	Sample  string // It is the body of an enqueue that this store takes, quoted for a shell.
	Groups  []apiGroup
	Schemas []apiSchema
}

type apiGroup struct {
	Name       string
	Operations []apiOperation
}

type apiOperation struct {
	*huma.Operation
	Parameters, Body []apiField
	Answers          []apiField // by status
}

type apiSchema struct {
	Name   string
	Fields []apiField
}

type apiField struct {
	Name, In, Type, Schema, Doc string
	Required                    bool
}

// Reference describes every operation and schema, for the dashboard's API page.
func (a *API) Reference(ctx context.Context) (p Reference, err error) {
	if p.Sample, err = a.sampleEnqueue(ctx); err != nil {
		return p, err
	}
	doc := a.router.OpenAPI()
	schemas := doc.Components.Schemas
	for _, op := range a.operations {
		method, route, _ := strings.Cut(op.route, " ")
		item := doc.Paths[route]
		o := apiOperation{Operation: map[string]*huma.Operation{"GET": item.Get, "POST": item.Post, "PUT": item.Put, "DELETE": item.Delete}[method]}
		for _, param := range o.Operation.Parameters {
			field := fieldOf(param.Name, param.Schema, param.Required)
			field.In = param.In
			o.Parameters = append(o.Parameters, field)
		}
		if o.RequestBody != nil && !op.upload {
			o.Body = fieldsOf(schemas.SchemaFromRef(o.RequestBody.Content["application/json"].Schema.Ref))
		}
		for _, status := range slices.Sorted(maps.Keys(o.Responses)) {
			field := apiField{Name: status}
			for _, content := range o.Responses[status].Content {
				field = fieldOf(status, content.Schema, false)
			}
			field.Doc = o.Responses[status].Description
			o.Answers = append(o.Answers, field)
		}
		if len(p.Groups) == 0 || p.Groups[len(p.Groups)-1].Name != op.tag {
			p.Groups = append(p.Groups, apiGroup{Name: op.tag})
		}
		group := &p.Groups[len(p.Groups)-1]
		group.Operations = append(group.Operations, o)
	}
	for _, name := range slices.Sorted(maps.Keys(schemas.Map())) {
		p.Schemas = append(p.Schemas, apiSchema{name, fieldsOf(schemas.Map()[name])})
	}
	return p, nil
}

func (a *API) sampleEnqueue(ctx context.Context) (string, error) {
	kind, err := operator.SampleKind(ctx, a.client)
	if kind == "" {
		return `'{"kind": "example", "args": {}, "force": true}'`, err
	}
	// JSON's escape keeps a quote in the name from ending the shell's.
	name, err := json.Marshal(kind)
	return `'{"kind": ` + strings.ReplaceAll(string(name), "'", `\u0027`) + `, "args": {}, "idempotency_key": "first-try"}'`, err
}

func fieldsOf(s *huma.Schema) []apiField {
	return jsonview.List(slices.Sorted(maps.Keys(s.Properties)), func(name string) apiField {
		return fieldOf(name, s.Properties[name], slices.Contains(s.Required, name))
	})
}

func fieldOf(name string, s *huma.Schema, required bool) apiField {
	f := apiField{Name: name, Doc: s.Description, Required: required}
	if s.Items != nil {
		f.Type, s = "list of ", s.Items
	}
	switch {
	case s.Ref != "":
		f.Schema = path.Base(s.Ref)
	case len(s.Enum) > 0:
		f.Type += strings.Join(jsonview.List(s.Enum, func(v any) string { return v.(string) }), " | ")
	case s.Format == "date-time":
		f.Type += "time"
	case s.Type == "":
		f.Type += "any JSON"
	default:
		f.Type += s.Type
	}
	return f
}
