package tracing

import (
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"math"
	"strconv"
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/sdk/instrumentation"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
)

// A message is one of OTLP's, which can be written as protobuf or as JSON.
type message []field

// A field has the number and the JSON name that OTLP's .proto files give it.
type field struct {
	number int
	name   string
	value  value
}

// A value is written as JSON by package json.
type value interface {
	appendTo(b []byte, number int) []byte
}

// The types of OTLP's fields.
type (
	text     string
	id       []byte
	enum     int
	flag     bool
	integer  int64
	double   float64
	instant  time.Time
	repeated []message
)

// request is an ExportTraceServiceRequest, for spans of one provider.
func request(spans []sdktrace.ReadOnlySpan) message {
	if len(spans) == 0 {
		return nil
	}
	byScope := map[instrumentation.Scope]repeated{}
	for _, s := range spans {
		byScope[s.InstrumentationScope()] = append(byScope[s.InstrumentationScope()], span(s))
	}
	var scopes repeated
	for scope, spans := range byScope {
		about := message{{1, "name", text(scope.Name)}, {2, "version", text(scope.Version)}}
		scopes = append(scopes, message{{1, "scope", about}, {2, "spans", spans}})
	}
	resource := message{{1, "attributes", attributes(spans[0].Resource().Attributes())}}
	return message{{1, "resourceSpans", repeated{{{1, "resource", resource}, {2, "scopeSpans", scopes}}}}}
}

func span(s sdktrace.ReadOnlySpan) message {
	traceID, spanID := s.SpanContext().TraceID(), s.SpanContext().SpanID()
	events := repeated{}
	for _, e := range s.Events() {
		events = append(events, message{
			{1, "timeUnixNano", instant(e.Time)}, {2, "name", text(e.Name)}, {3, "attributes",
				attributes(e.Attributes)},
		})
	}
	// The SDK numbers these two the other way round.
	status := map[codes.Code]enum{codes.Ok: 1, codes.Error: 2}[s.Status().Code]
	m := message{
		{1, "traceId", id(traceID[:])},
		{2, "spanId", id(spanID[:])},
		{3, "traceState", text(s.SpanContext().TraceState().String())},
		{5, "name", text(s.Name())},
		{6, "kind", enum(s.SpanKind())},
		{7, "startTimeUnixNano", instant(s.StartTime())},
		{8, "endTimeUnixNano", instant(s.EndTime())},
		{9, "attributes", attributes(s.Attributes())},
		{11, "events", events},
		{15, "status", message{{2, "message", text(s.Status().Description)}, {3, "code", status}}},
	}
	if parent := s.Parent().SpanID(); parent.IsValid() {
		m = append(m, field{4, "parentSpanId", id(parent[:])})
	}
	return m
}

// attributes gives a list as its text.
func attributes(all []attribute.KeyValue) repeated {
	pairs := repeated{}
	for _, a := range all {
		var f field
		switch a.Value.Type() {
		case attribute.BOOL:
			f = field{2, "boolValue", flag(a.Value.AsBool())}
		case attribute.INT64:
			f = field{3, "intValue", integer(a.Value.AsInt64())}
		case attribute.FLOAT64:
			f = field{4, "doubleValue", double(a.Value.AsFloat64())}
		default:
			f = field{1, "stringValue", text(a.Value.String())}
		}
		pairs = append(pairs, message{{1, "key", text(a.Key)}, {2, "value", message{f}}})
	}
	return pairs
}

// The wire types of protobuf.
const varint, fixed64, delimited = 0, 1, 2

func appendTag(b []byte, number, wireType int) []byte {
	return binary.AppendUvarint(b, uint64(number<<3|wireType))
}

func (m message) protobuf() (b []byte) {
	for _, f := range m {
		b = f.value.appendTo(b, f.number)
	}
	return b
}

func (v id) appendTo(b []byte, number int) []byte {
	return append(binary.AppendUvarint(appendTag(b, number, delimited), uint64(len(v))), v...)
}

// A collector refuses a whole batch for one string that is not UTF-8, and a caller chooses some of them.
func (v text) appendTo(b []byte, number int) []byte {
	return id(strings.ToValidUTF8(string(v), "\ufffd")).appendTo(b, number)
}

func (m message) appendTo(b []byte, number int) []byte { return id(m.protobuf()).appendTo(b, number) }

func (v repeated) appendTo(b []byte, number int) []byte {
	for _, m := range v {
		b = m.appendTo(b, number)
	}
	return b
}

func (v integer) appendTo(b []byte, number int) []byte {
	return binary.AppendUvarint(appendTag(b, number, varint), uint64(v))
}

func (v enum) appendTo(b []byte, number int) []byte { return integer(v).appendTo(b, number) }

func (v flag) appendTo(b []byte, number int) []byte {
	if v {
		return integer(1).appendTo(b, number)
	}
	return integer(0).appendTo(b, number)
}

func (v double) appendTo(b []byte, number int) []byte {
	return binary.LittleEndian.AppendUint64(appendTag(b, number, fixed64), math.Float64bits(float64(v)))
}

func (v instant) appendTo(b []byte, number int) []byte {
	return binary.LittleEndian.AppendUint64(appendTag(b, number, fixed64), uint64(time.Time(v).UnixNano()))
}

func (m message) MarshalJSON() ([]byte, error) {
	object := make(map[string]value, len(m))
	for _, f := range m {
		object[f.name] = f.value
	}
	return json.Marshal(object)
}

func (v id) MarshalText() ([]byte, error) { return hex.AppendEncode(nil, v), nil }

func (v integer) MarshalText() ([]byte, error) { return strconv.AppendInt(nil, int64(v), 10), nil }

func (v instant) MarshalText() ([]byte, error) { return integer(time.Time(v).UnixNano()).MarshalText() }
