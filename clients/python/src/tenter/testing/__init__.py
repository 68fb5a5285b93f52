"""For testing your agents: a private `server`, and `evals` as tests. Both run the `binary`. Neither needs pytest."""

from tenter.testing.evals import EvalCase, EvalResult, eval_cases
from tenter.testing.server import Server, serve

__all__ = ["EvalCase", "EvalResult", "Server", "eval_cases", "serve"]
