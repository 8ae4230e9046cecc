package compat

import (
	"encoding/json"
	"maps"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/berth/berth/internal/dev/berthtest"
)

// A direction says who writes a value, which decides what may change about it.
type direction string

const (
	request direction = "request"
	result  direction = "result"
)

type schemas struct {
	facts
	named map[string]*jsonschema.Schema
}

func (d schemas) describe(way direction, subject string, s *jsonschema.Schema) {
	d.add(subject, "exists")
	if s == nil {
		return
	}
	if s.Ref != "" {
		name := path.Base(s.Ref)
		d.add(subject, "is %s", name)
		if of := string(way) + " " + name; !d.facts[of+": exists"] {
			d.describe(way, of, d.named[name])
		}
		return
	}
	for _, kind := range append(s.Types, s.Type) {
		switch {
		case kind == "":
		case way == request:
			d.add(subject, "accepts %s", kind)
			d.add(subject, "requires a type")
		default:
			d.add(subject, "requires its reader to take %s", kind)
		}
	}
	for _, name := range s.Required {
		d.add(subject, map[direction]string{request: "requires %s", result: "always has %s"}[way], name)
	}
	for _, value := range s.Enum {
		d.add(subject, "can be %v", value)
	}
	if way == request {
		d.describeLimits(subject, s)
	}
	for name, property := range s.Properties {
		d.describe(way, subject+"."+name, property)
	}
	if s.Items != nil {
		d.describe(way, subject+"[]", s.Items)
	}
	if more := s.AdditionalProperties; more != nil && more.Not == nil {
		d.describe(way, subject+".*", more)
	} else if more != nil && way == request {
		d.add(subject, "requires known properties")
	}
}

func (d schemas) describeLimits(subject string, s *jsonschema.Schema) {
	for form, bound := range map[string]*float64{"least %g in-value": s.Minimum, "most %g in-value": s.Maximum} {
		if bound != nil {
			d.add(subject, "requires at "+form, *bound)
		}
	}
	for form, bound := range map[string]*int{
		"least %d characters": s.MinLength, "most %d characters": s.MaxLength, "least %d items": s.MinItems,
		"most %d items": s.MaxItems,
	} {
		if bound != nil {
			d.add(subject, "requires at "+form, *bound)
		}
	}
	if len(s.Enum) > 0 {
		d.add(subject, "requires a listed value")
	}
	if s.Pattern != "" {
		d.add(subject, "requires the pattern %s", s.Pattern)
	}
	if s.Default != nil {
		d.add(subject, "defaults to %s", s.Default)
	}
}

func describeTools(t *testing.T, text []byte) facts {
	var sets map[string]map[string]*jsonschema.Schema
	berthtest.Must(t, json.Unmarshal(text, &sets))
	d := schemas{facts: facts{}}
	for set, tools := range sets {
		for name, schema := range tools {
			d.describe(request, set+" "+name, schema)
		}
	}
	return d.facts
}

type body struct {
	Content  map[string]struct{ Schema *jsonschema.Schema }
	Required bool
	Request  *jsonschema.Schema `json:"x-request"`
	Result   *jsonschema.Schema `json:"x-result"`
}

type operation struct {
	OperationID string
	Security    []map[string][]string
	Parameters  []struct {
		Name, In string
		Required bool
		Schema   *jsonschema.Schema
	}
	RequestBody body
	Responses   map[string]body
}

func describeOpenAPI(t *testing.T, text []byte) facts {
	var document struct {
		Paths      map[string]map[string]operation
		Components struct{ Schemas map[string]*jsonschema.Schema }
	}
	berthtest.Must(t, json.Unmarshal(text, &document))
	d := schemas{facts{}, document.Components.Schemas}
	for path, methods := range document.Paths {
		for method, op := range methods {
			d.describeOperation(strings.ToUpper(method)+" "+path, op)
		}
	}
	return d.facts
}

func (d schemas) describeOperation(subject string, op operation) {
	d.add(subject, "is called %s", op.OperationID)
	roles := []string{"reader", "agent", "operator"}
	for _, schemes := range op.Security {
		for _, least := range slices.Concat(slices.Collect(maps.Values(schemes))...) {
			d.add(subject, "is open to %s", least)
			for _, role := range roles[slices.Index(roles, least)+1:] {
				d.add(subject, "is open to %s", role)
			}
		}
	}
	for _, p := range op.Parameters {
		d.describe(request, subject+" "+p.In+" "+p.Name, p.Schema)
		if p.Required {
			d.add(subject, "requires the %s %s", p.In, p.Name)
		}
	}
	if op.RequestBody.Required {
		d.add(subject, "requires a body")
	}
	for media, content := range op.RequestBody.Content {
		d.describe(request, subject+" "+media, content.Schema)
	}
	for status, response := range op.Responses {
		for media, content := range response.Content {
			d.describe(result, subject+" "+status+" "+media, content.Schema)
		}
		d.describe(request, subject+" "+status+" x-request", response.Request)
		d.describe(result, subject+" "+status+" x-result", response.Result)
	}
}

func TestEachKindOfBreakInAToolIsCaught(t *testing.T) {
	const sample = `{"bound": {"Grep": {"type": "object", "description": "Search.", "required": ["pattern"], "properties": {
		"pattern": {"type": "string"}, "limit": {"type": "integer", "minimum": 1, "maximum": 100},
		"mode": {"type": "string", "enum": ["files", "count"]}, "paths": {"type": "array", "items": {"type":"string"}}}}}}`
	judge(t, sample, func(text string) facts { return describeTools(t, []byte(text)) }, []edit{
		{"rename a tool", "Grep", "Search", true},
		{"rename an argument", `"limit"`, `"most"`, true},
		{"change a type", "integer", "string", true},
		{"change the items' type", `{"type":"string"}`, `{"type":"integer"}`, true},
		{"require an argument", `["pattern"]`, `["pattern", "limit"]`, true},
		{"drop a choice", `, "count"`, "", true},
		{"restrict to choices", `{"type": "string"}`, `{"type": "string", "enum": ["a"]}`, true},
		{"lower a maximum", "100", "50", true},
		{"raise a minimum", `"minimum": 1`, `"minimum": 2`, true},
		{"add a bound", `{"type": "string"}`, `{"type": "string", "maxLength": 9}`, true},
		{"refuse unknown arguments", `"required"`, `"additionalProperties": false, "required"`, true},
		{"add a tool", `"Grep"`, `"Glob": {"type": "object", "required": ["pattern"]}, "Grep"`, false},
		{"add an argument", `"limit"`, `"offset": {"type": "integer", "minimum": 0}, "limit"`, false},
		{"make an argument optional", `["pattern"]`, `[]`, false},
		{"add a choice", `"count"`, `"count", "lines"`, false},
		{"raise a maximum", "100", "1000", false},
		{"lower a minimum", `"minimum": 1`, `"minimum": 0`, false},
		{"reword", "Search.", "Find.", false},
	})
}

func TestEachKindOfBreakInTheHTTPAPIIsCaught(t *testing.T) {
	const sample = `{"paths": {"/w": {"post": {"operationId": "create", "security": [{"token": ["agent"]}],
		"parameters": [{"name": "in", "in": "query", "schema": {"type": "string"}}],
		"requestBody": {"content": {"application/json": {"schema": {"$ref": "#/components/schemas/In"}}}},
		"responses": {"200": {"content": {"text/json": {"schema": {"$ref": "#/components/schemas/Out"}}}}}}}},
	"components": {"schemas": {
		"In": {"type": "object", "required": ["name"],
			"properties": {"name": {"type": "string"}, "from": {"type": "string"}}},
		"Out": {"type": "object", "required": ["id"], "properties": {"id": {"type": "integer"}, "parent": {"$ref": "#/components/schemas/Out"}}}}}}`
	judge(t, sample, func(text string) facts { return describeOpenAPI(t, []byte(text)) }, []edit{
		{"move a route", `"/w"`, `"/x"`, true},
		{"change a method", "post", "put", true},
		{"rename an operation", "create", "make", true},
		{"demand a higher role", "agent", "operator", true},
		{"rename a parameter", `"name": "in"`, `"name": "repo"`, true},
		{"require a parameter", `"in": "query"`, `"in": "query", "required": true`, true},
		{"remove a request's field", `"from"`, `"base"`, true},
		{"require a request's field", `["name"]`, `["name", "from"]`, true},
		{"change a status", "200", "201", true},
		{"change a media type", "text/json", "text/plain", true},
		{"remove a result's field", `"parent"`, `"source"`, true},
		{"leave a result's field out at times", `["id"]`, `[]`, true},
		{"change a result's type", `"integer"`, `"string"`, true},
		{"make a result nullable", `"integer"`, `["integer", "null"]`, true},
		{"add a route", `"/w"`, `"/x": {"get": {"parameters": [{"name": "a", "in": "query", "required": true}]}}, "/w"`,
			false},
		{"admit a lower role", "agent", "reader", false},
		{"add a parameter", `"parameters": [`, `"parameters": [{"name": "all", "in": "query"}, `, false},
		{"add a request's field", `"from"`, `"dirty": {"type": "boolean"}, "from"`, false},
		{"make a request's field optional", `["name"]`, `[]`, false},
		{"add a result's field", `["id"], "properties": {`,
			`["id", "n"], "properties": {"n": {"type": "integer"}, `, false},
	})
}
