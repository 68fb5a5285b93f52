package tenter

import (
	"encoding/json"
	"fmt"
	"reflect"

	"github.com/google/jsonschema-go/jsonschema"
)

func (t Task) outputSchema() (string, error) {
	if t.Output == nil {
		return string(t.OutputSchema), nil
	}
	if err := checkOutput(t.Output); err != nil {
		return "", err
	}
	if t.OutputSchema != "" {
		return string(t.OutputSchema), nil
	}
	schema, err := jsonschema.ForType(reflect.TypeOf(t.Output).Elem(), nil)
	if err != nil {
		return "", fmt.Errorf("tenter: Output: %w", err)
	}
	document, err := json.Marshal(schema)
	return string(document), err
}

func checkOutput(output any) error {
	if pointer := reflect.ValueOf(output); output != nil && (pointer.Kind() != reflect.Pointer || pointer.IsNil()) {
		return fmt.Errorf("tenter: Output must point to a variable, and is a %T that does not", output)
	}
	return nil
}

// decodeOutput replaces the variable whole, so that one which is used again keeps nothing of an earlier answer.
func decodeOutput(output Value, into any) error {
	variable := reflect.ValueOf(into).Elem()
	fresh := reflect.New(variable.Type())
	if err := Decode(output, fresh.Interface()); err != nil {
		return fmt.Errorf("tenter: the output does not fit a %s: %w", variable.Type(), err)
	}
	variable.Set(fresh.Elem())
	return nil
}
