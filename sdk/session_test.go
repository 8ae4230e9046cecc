package sdk

import (
	"reflect"
	"testing"
)

// filled returns a value none of whose fields is zero.
func filled[T any]() (value T) {
	var fill func(v reflect.Value)
	fill = func(v reflect.Value) {
		switch v.Kind() {
		case reflect.String:
			v.SetString("x")
		case reflect.Bool:
			v.SetBool(true)
		case reflect.Int, reflect.Int64:
			v.SetInt(1)
		case reflect.Slice:
			v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		case reflect.Func:
			v.Set(reflect.MakeFunc(v.Type(), nil))
		case reflect.Struct:
			for _, field := range v.Fields() {
				fill(field)
			}
		}
	}
	fill(reflect.ValueOf(&value).Elem())
	return value
}

func TestNoOptionIsLostOnTheWay(t *testing.T) {
	for _, converted := range []reflect.Value{
		reflect.ValueOf(optionsFor[Session](filled[SessionOptions]())),
		reflect.ValueOf(agentTypeFor[Session](filled[AgentType]())),
	} {
		for field, value := range converted.Fields() {
			if value.IsZero() {
				t.Errorf("%s is not passed on", field.Name)
			}
		}
	}
}
