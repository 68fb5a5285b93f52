package tenter

import (
	"cmp"
	"context"
	"fmt"

	"google.golang.org/protobuf/proto"

	"tenter.example/tenter/tenterv1"
)

// Handler answers one call, in a goroutine of its own. Its output is converted as [Value] describes. An error or a
// panic fails just this call.
//
// The context carries the run's trace. It ends when the call is cancelled or its answer can no longer be delivered,
// and a cancel is confirmed to the server once the handler has returned.
type Handler func(ctx context.Context, call *Call) (output any, err error)

// Function is the body of agents that have `kind: function` and `function: <Name>`.
type Function struct {
	Name string
	// Idempotent says that calling it twice does no harm, so a call that was cut off is sent again.
	Idempotent bool
	// ResultSchema is an optional JSON Schema that the server holds the output to.
	ResultSchema JSON
	Run          Handler
}

// Tool is offered to the models of agents that have `use: [<Name>]`.
type Tool struct {
	Name string
	// Description tells the model what it does.
	Description string
	// Parameters is the JSON Schema that the server holds the model's arguments to. The default allows any object.
	Parameters JSON
	// Idempotent says that calling it twice does no harm, so a call that was cut off is sent again.
	Idempotent bool
	Run        Handler
}

// offers is what a worker announces, and the code behind each name.
type offers struct {
	announcement     *tenterv1.Announcement
	functions, tools map[string]Handler
}

func (w *Worker) offers() (*offers, error) {
	a := &tenterv1.Announcement{Pool: w.Pool, MaxCalls: w.MaxCalls}
	o := &offers{announcement: a, functions: map[string]Handler{}, tools: map[string]Handler{}}
	for _, f := range w.Functions {
		if f.Run == nil {
			return nil, fmt.Errorf("tenter: the function %q has no Run", f.Name)
		}
		o.functions[f.Name] = f.Run
		a.Functions = append(a.Functions, &tenterv1.FunctionOffer{
			Name: f.Name, Idempotent: f.Idempotent, ResultSchema: string(f.ResultSchema),
		})
	}
	for _, t := range w.Tools {
		if t.Run == nil {
			return nil, fmt.Errorf("tenter: the tool %q has no Run", t.Name)
		}
		o.tools[t.Name] = t.Run
		a.Tools = append(a.Tools, &tenterv1.ToolOffer{
			Name: t.Name, Idempotent: t.Idempotent, Description: t.Description,
			Parameters: string(cmp.Or(t.Parameters, `{"type":"object"}`)),
		})
	}
	if err := checkSendable(a); err != nil {
		return nil, fmt.Errorf("tenter: the worker's offers: %w", err)
	}
	return o, nil
}

// handler returns nil for work that the worker does not offer.
func (o *offers) handler(call *tenterv1.Call) Handler {
	switch call.GetWork().(type) {
	case *tenterv1.Call_Function:
		return o.functions[call.GetName()]
	case *tenterv1.Call_Tool:
		return o.tools[call.GetName()]
	}
	return nil
}

// checkSendable finds text that is not UTF-8 before gRPC does, which would end the stream and every call on it.
func checkSendable(message proto.Message) error {
	_, err := proto.Marshal(message)
	return err
}
