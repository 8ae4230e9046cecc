package httpapi

import (
	"encoding/json"
	"maps"
	"net/http"
	"path"
	"reflect"
	"slices"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"github.com/berth/berth/internal/protocol/httpwire"
	"github.com/berth/berth/internal/protocol/ops"
)

const (
	documentPath = httpwire.Prefix + "/openapi.json"
	schemaPrefix = "#/components/schemas/"
)

// Document returns the OpenAPI description, without a server.
func Document() json.Marshaler {
	s := &Server{mux: http.NewServeMux()}
	s.routes()
	return s.document()
}

// document derives the OpenAPI description from the routes' types. It is made
// on request, so that starting a daemon does not pay for it.
func (s *Server) document() *huma.OpenAPI {
	schemas := huma.NewMapRegistry(schemaPrefix, schemaName)
	doc := &huma.OpenAPI{
		OpenAPI: "3.1.0",
		Info: &huma.Info{
			Title: "berth", Version: strings.TrimPrefix(httpwire.Prefix, "/v"),
			Description: "Workspaces for coding agents.",
		},
		Components: &huma.Components{
			Schemas:         schemas,
			SecuritySchemes: map[string]*huma.SecurityScheme{"token": {Type: "http", Scheme: "bearer"}},
		},
	}
	for _, op := range s.operations {
		doc.AddOperation(op.describe(func(t reflect.Type) *huma.Schema { return schemas.Schema(t, true, op.ID) }))
	}
	// Results gain fields, so a generated client must not refuse unknown ones.
	for name, schema := range schemas.Map() {
		schema.AdditionalProperties = nil
		markOptional(schema, schemas.TypeFromRef(schemaPrefix+name))
	}
	return doc
}

// markOptional follows package json: the fields of an embedded pointer may all be missing.
func markOptional(schema *huma.Schema, t reflect.Type) {
	for _, field := range reflect.VisibleFields(t) {
		if field.Anonymous && field.Type.Kind() == reflect.Pointer {
			inner := httpwire.Fields(field.Type.Elem())
			schema.Required = slices.DeleteFunc(schema.Required, func(name string) bool {
				_, embedded := inner[name]
				return embedded
			})
		}
	}
}

// schemaName qualifies the types of packages other than api, whose names may
// repeat.
func schemaName(t reflect.Type, hint string) string {
	name := huma.DefaultSchemaNamer(t, hint)
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	switch pkg := path.Base(t.PkgPath()); pkg {
	case ".", "api", "fault", "httpwire":
		return name
	default:
		return pkg + "." + name
	}
}

func (op *operation) describe(schema func(reflect.Type) *huma.Schema) *huma.Operation {
	content := func(media string, t reflect.Type) map[string]*huma.MediaType {
		return map[string]*huma.MediaType{media: {Schema: schema(t)}}
	}
	done := &huma.Response{Description: "Done", Content: content(httpwire.JSON, op.result)}
	described := &huma.Operation{
		OperationID: op.ID, Summary: op.Summary, Method: op.Method, Path: httpwire.Prefix + op.Path,
		Security:   []map[string][]string{{"token": {string(op.Role)}}},
		Parameters: op.parameters(schema),
		Responses: map[string]*huma.Response{
			"200":     done,
			"default": {Description: "Failed", Content: content(httpwire.JSON, reflect.TypeFor[httpwire.Failure]())},
		},
	}
	if op.hasBody() && op.request != reflect.TypeFor[none]() {
		described.RequestBody = &huma.RequestBody{Content: content(httpwire.JSON, op.request)}
	}
	switch op.kind {
	case bytesIn:
		described.RequestBody = &huma.RequestBody{Required: true, Content: map[string]*huma.MediaType{octetStream: {}}}
	case bytesOut:
		done.Content = map[string]*huma.MediaType{octetStream: {}}
		done.Extensions = map[string]any{"x-result": schema(op.result)}
	case itemsOut:
		done.Content = content(eventStream, op.result)
	case bothWays:
		delete(described.Responses, "200")
		described.Responses["101"] = &huma.Response{
			Description: "A WebSocket whose first item is x-request and whose last frame holds x-result",
			Extensions:  map[string]any{"x-request": schema(op.request), "x-result": schema(op.result)},
		}
	}
	done.Content[httpwire.Frames] = &huma.MediaType{Schema: schema(reflect.TypeFor[httpwire.Frame]())}
	return described
}

func (op *operation) parameters(schema func(reflect.Type) *huma.Schema) (params []*huma.Param) {
	text := schema(reflect.TypeFor[string]())
	fields := httpwire.Fields(op.request)
	for _, name := range httpwire.PathParams(op.Path) {
		params = append(params, &huma.Param{Name: name, In: "path", Required: true, Schema: text})
		delete(fields, name)
	}
	switch op.Scope() {
	case ops.OnWorkspace:
		params = append(params, &huma.Param{
			Name: httpwire.InParam, In: "query", Schema: text,
			Description: "A repository. With it the workspace is given by name; without it, by id.",
		})
	case ops.OnSession:
		number := schema(reflect.TypeFor[int64]())
		params = append(params,
			&huma.Param{Name: httpwire.AssignmentHeader, In: "header", Required: true, Schema: text},
			&huma.Param{Name: httpwire.EpochHeader, In: "header", Required: true, Schema: number})
	}
	if op.Method != http.MethodGet && (op.kind == nothing || op.kind == bytesIn) {
		params = append(params, &huma.Param{Name: httpwire.IdempotencyHeader, In: "header", Schema: text})
	}
	if !op.hasBody() && op.kind != bothWays {
		for _, name := range slices.Sorted(maps.Keys(fields)) {
			params = append(params, &huma.Param{
				Name: name, In: "query", Schema: schema(fields[name].Type), Explode: new(true),
			})
		}
	}
	return params
}
