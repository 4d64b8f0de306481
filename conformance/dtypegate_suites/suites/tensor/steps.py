"""The operations to try. Each is source text, so that a repro does just what the check did.

In a step, `{t}` is its operand, `y` is plain data, and any other field is one of `TENSORS`.
"""

from __future__ import annotations

from typing import Literal, NamedTuple


class Step(NamedTuple):
    #: Waivers hold it, so it never changes.
    name: str
    source: str
    #: `read` gives a tensor, which may be a view. `copy` gives one that shares nothing with the
    #: operand, and `empty` one whose values mean nothing. `load` gives what takes the operand's
    #: place, and `write` changes tensors in place.
    kind: Literal["read", "copy", "empty", "load", "write"] = "read"
    #: No block is cut or moved, so the result can stay quantized.
    keeps_subclass: bool = False
    #: The result may have been requantized, although the step is not a write.
    may_round: bool = False

    @property
    def others(self) -> list[str]:
        return [name for name in TENSORS if name != "t" and f"{{{name}}}" in self.source]

    def on(self, operand: str, prefix: str = "") -> str:
        others = {name: prefix + name for name in self.others}
        return self.source.format(t=prefix + operand, **others)


Y = "y = x.flip(0, 1) * 3"
#: Each is made when a step first needs it.
TENSORS = {
    "t": "quantize(x)",
    "other": "quantize(y)",
    "third": "quantize(-x)",
    "both": "quantize(torch.cat([y, -x]))",
    "out": "torch.cat([y, -x]).to(t.dtype)",
}

#: Steps, each with the name of its operand. The first result is `u`, and the next `v`.
Script = tuple[tuple[Step, str], ...]

COPIES = (
    Step("clone", "{t}.clone()", "copy", True),
    Step("deepcopy", "copy.deepcopy({t})", "copy", True),
    Step("to(copy)", "{t}.to({t}.device, copy=True)", "copy", True),
)
DETACH = Step("detach", "{t}.detach()", keeps_subclass=True)
#: Whether these give a view depends on strides, dtype and device, so nothing writes after them.
CONVERSIONS = (
    Step("contiguous", "{t}.contiguous()", keeps_subclass=True),
    Step("to(cpu)", '{t}.to("cpu")', keeps_subclass=True),
    Step("to(float32)", "{t}.to(torch.float32)"),
    Step("to(bfloat16)", "{t}.to(torch.bfloat16)"),
    Step("to(float16)", "{t}.to(torch.float16)"),
    Step("new_empty", "{t}.new_empty({t}.shape)", "empty", True),
)
LATER_ROWS = Step("slice(rows)", "{t}[len({t}) // 2 :]", keeps_subclass=True)
VIEWS = (
    Step("view", "{t}.view(2, -1, {t}.shape[-1])", keeps_subclass=True),
    Step("view(flat)", "{t}.view(-1)"),
    Step("view(width)", "{t}.view(-1, {t}.shape[-1] // 2)"),
    Step("unsqueeze", "{t}.unsqueeze(0)"),
    Step("transpose", "{t}.transpose(0, -1)"),
    Step("t", "{t}.t()"),
    Step("select", "{t}[1]"),
    LATER_ROWS,
    Step("slice(odd rows)", "{t}[3:8]"),
    Step("slice(step)", "{t}[1::2]"),
    Step("slice(columns)", "{t}[..., {t}.shape[-1] // 2 :]"),
    Step("slice(odd columns)", "{t}[..., 6:70]"),
    Step("chunk", "{t}.chunk(2)[1]", keeps_subclass=True),
    Step("chunk(columns)", "{t}.chunk(2, -1)[1]"),
)
AFTER_A_VIEW = (*COPIES, DETACH, LATER_ROWS)
GATHERS = (
    Step("index", "{t}[torch.tensor([-1, 0])]"),
    Step("cat", "torch.cat([{t}, {other}])", keeps_subclass=True, may_round=True),
    Step("cat(columns)", "torch.cat([{t}, {other}], -1)", may_round=True),
)
ADD = Step("add_", "{t}.add_(11.0)", "write")
COPY_PLAIN = Step("copy_", "{t}.copy_(y)", "write")
COPY_QUANTIZED = Step("copy_(quantized)", "{t}.copy_({other})", "write")
#: The input's amax is under 8, so each moves some value by far more than any format rounds it.
WRITES = (
    COPY_PLAIN,
    COPY_QUANTIZED,
    Step("zero_", "{t}.zero_()", "write"),
    Step("fill_", "{t}.fill_(0.7)", "write"),
    ADD,
    Step("add_(tensor)", "{t}.add_(y)", "write"),
    Step("mul_", "{t}.mul_(-2.7)", "write"),
    Step("clamp_", "{t}.clamp_(min=0)", "write"),
    Step("setitem", "{t}[1] = 13.0", "write"),
    Step("fill_diagonal_", "{t}.fill_diagonal_(13.0)", "write"),
    Step("out", "torch.neg(y, out={t})", "write"),
    Step("data.copy_", "{t}.data.copy_(y)", "write"),
)
FILL = Step("fill_", "{t}.fill_(13.0)", "write")
STATE_DICT = (
    Step("state_dict", 'holding({t}).state_dict()["weight"]', keeps_subclass=True),
    Step("state_dict(buffer)", 'holding({t}, True).state_dict()["weight"]', keeps_subclass=True),
    Step("load_state_dict", "reloaded({other}, into={t})", "load", True, may_round=True),
    Step("load_state_dict(assign)", "reloaded({other}, into={t}, assign=True)", "load", True),
)
MODULE_CASTS = tuple(
    Step(f"{cast}({role})", f"holding({{t}}{option}).{cast}().weight")
    for cast in ("bfloat16", "half", "float")
    for role, option in (("parameter", ""), ("buffer", ", as_buffer=True"))
)
COLLECTIVES = (
    Step("broadcast", "dist.broadcast({t}, 0)", "write"),
    Step("all_reduce", "dist.all_reduce({t})", "write"),
    Step("all_reduce(async)", "dist.all_reduce({t}, async_op=True).wait()", "write"),
    Step("all_gather", "dist.all_gather([{t}, {third}], {other})", "write"),
    Step("all_gather_into_tensor", "dist.all_gather_into_tensor({both}, {t})", "write"),
    Step("all_gather_into_tensor(plain)", "dist.all_gather_into_tensor({out}, {t})", "write"),
    Step("reduce_scatter_tensor", "dist.reduce_scatter_tensor({t}, {both})", "write"),
    Step("recv", "dist.recv({t}, 0) if rank else dist.send({t}, 1)", "write"),
)


def alone(*steps: Step) -> list[Script]:
    return [((step, "t"),) for step in steps]


def then_written(step: Step, writes: tuple[Step, ...]) -> list[Script]:
    """A write to the step's result, or to its operand, must reach the other as it does in torch."""
    return [((step, "t"), (write, operand)) for operand in "ut" for write in writes]
