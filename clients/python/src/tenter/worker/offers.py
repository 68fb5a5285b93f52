"""The four kinds of work. Each reads a typed function, and gives the offer to announce and the handler of its calls."""

import inspect
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, get_args, get_origin

from pydantic import BaseModel
from typing_extensions import TypeVar

from tenter.encoding import to_json
from tenter.errors import Failure
from tenter.fields import listed
from tenter.v1 import worker_service_pb2 as pb
from tenter.worker.arguments import Inputs, Signature, model_of, read_params, to_native
from tenter.worker.call import Call
from tenter.worker.results import Returns, to_data

Code = Callable[..., Any]
T = TypeVar("T", default=Any)


@dataclass(frozen=True)
class ComponentResult(Generic[T]):
    """What a component returns when it has more than a result."""

    result: T
    """The step's JSON result: a Pydantic model or a dict."""
    outputs: Mapping[str, Any] = field(default_factory=dict)
    """By port: text, JSON values, DataFrames, Series and `Media`."""
    warnings: Sequence[str] = ()
    """They join the result's `warnings`, and become the caveats of its interpretation."""
    description: Sequence[str] = ()
    """The result in words: a headline, then up to six findings."""


@dataclass(frozen=True)
class RejectedPlan:
    plan: Any
    feedback: str


@dataclass(frozen=True)
class PlanRequest:
    """What a planner plans from."""

    goal: str
    inputs: Mapping[str, Any]
    """By the name that a plan writes after `$inputs.`."""
    descriptions: Mapping[str, str]
    """Of each input: enough to plan with, without its content."""
    catalog: Sequence[Mapping[str, Any]]
    """The skills that the plan may use."""
    plan_schema: Mapping[str, Any]
    options: Mapping[str, Any]
    """The profile's `options`."""
    instructions: str
    """The body of its AGENT.md."""
    rejected: Sequence[RejectedPlan]
    """Earlier plans for this goal, oldest first."""


@dataclass(frozen=True)
class Handler:
    """A call is `encode(code(**decode(call)))`. The three are apart because only `code` may be async."""

    code: Code
    takes_call: Sequence[str]
    decode: Callable[[pb.Call], dict[str, Any]]
    encode: Callable[[Any], pb.CallResult]

    def arguments(self, message: pb.Call, call: Call) -> dict[str, Any]:
        return self.decode(message) | dict.fromkeys(self.takes_call, call)


def function(code: Code, name: str, idempotent: bool) -> tuple[pb.FunctionOffer, Handler]:
    signature = Signature(code)
    inputs, returns = Inputs(signature.parameters), Returns(name, signature.returns)
    schema = returns.schema()
    offer = pb.FunctionOffer(name=name, idempotent=idempotent, result_schema=json.dumps(schema) if schema else "")
    return offer, Handler(code, signature.takes_call, lambda call: inputs.bind(call.inputs), _output(returns))


def tool(code: Code, name: str, idempotent: bool) -> tuple[pb.ToolOffer, Handler]:
    signature, description = Signature(code), inspect.getdoc(code)
    if not description:
        raise TypeError(f"the tool `{name}` needs a docstring, which tells a model what it does")
    model = model_of(name, signature.parameters)

    def decode(call: pb.Call) -> dict[str, Any]:
        values = (value for _, value in read_params(model, call.tool.arguments))
        return dict(zip(signature.parameters, values, strict=True))

    schema = json.dumps(model.model_json_schema())
    offer = pb.ToolOffer(name=name, idempotent=idempotent, description=description, parameters=schema)
    return offer, Handler(code, signature.takes_call, decode, _output(Returns(name, signature.returns)))


def component(
    code: Code, name: str, idempotent: bool, result_fields: Sequence[str] | None
) -> tuple[pb.ComponentOffer, Handler]:
    signature = Signature(code)
    params = signature.parameters.pop("params", None)
    model = params.annotation if params else model_of(name, {})
    if not (isinstance(model, type) and issubclass(model, BaseModel)):
        raise TypeError(f"`params` of the component `{name}` must be annotated with a Pydantic model")
    ports, returns = Inputs(signature.parameters), Returns(name, _result_type(signature.returns))

    def decode(call: pb.Call) -> dict[str, Any]:
        given = {"params": read_params(model, call.component.params)} if params else {}
        return given | ports.bind(call.inputs)

    def encode(value: Any) -> pb.CallResult:
        whole = value if isinstance(value, ComponentResult) else ComponentResult(value)
        result = returns.checked(whole.result)
        if not isinstance(result, dict):
            message = f"the result of `{name}` must be a model or a dict, not a {type(whole.result).__name__}"
            raise Failure("spec", "result_schema", message)
        warnings = [*listed("warnings", result.get("warnings", ())), *listed("warnings", whole.warnings)]
        return pb.CallResult(
            output=pb.Data(json=to_json(result | {"warnings": warnings})),
            published=[pb.NamedData(name=port, data=to_data(data)) for port, data in whole.outputs.items()],
            description=listed("description", whole.description),
        )

    offer = pb.ComponentOffer(
        name=name,
        idempotent=idempotent,
        parameters=json.dumps(model.model_json_schema()),
        result_fields=returns.fields() if result_fields is None else listed("result_fields", result_fields),
    )
    return offer, Handler(code, signature.takes_call, decode, encode)


def planner(code: Code, name: str, options: Sequence[str]) -> tuple[pb.PlannerOffer, Handler]:
    signature = Signature(code)
    if [parameter.annotation for parameter in signature.parameters.values()] not in ([PlanRequest], [Any]):
        raise TypeError(f"the planner `{name}` must take a PlanRequest, and may take a Call")

    def decode(call: pb.Call) -> dict[str, Any]:
        work = call.planner
        request = PlanRequest(
            goal=call.goal,
            inputs={one.name: to_native(one.data) for one in call.inputs},
            descriptions={one.name: one.description for one in call.inputs},
            catalog=json.loads(work.catalog),
            plan_schema=json.loads(work.plan_schema),
            options=json.loads(work.options),
            instructions=work.instructions,
            rejected=[RejectedPlan(json.loads(one.plan), one.feedback) for one in work.rejected],
        )
        return dict.fromkeys(signature.parameters, request)

    offer = pb.PlannerOffer(name=name, options=listed("options", options))
    return offer, Handler(code, signature.takes_call, decode, _output(Returns(name, signature.returns)))


def _output(returns: Returns) -> Callable[[Any], pb.CallResult]:
    return lambda value: pb.CallResult(output=to_data(returns.checked(value)))


def _result_type(annotation: Any) -> Any:
    if annotation is ComponentResult:
        return Any
    return get_args(annotation)[0] if get_origin(annotation) is ComponentResult else annotation
