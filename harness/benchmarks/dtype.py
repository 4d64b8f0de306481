"""Each operation on `refquant.DType`, beside its peers. asv.conf.json says which are peers."""

from .support import peers, timing


def _ratios(operation, enum, control):
    return timing.ratios(
        *(timing.timer(peers.enum_operations(name)[operation]) for name in (enum, control))
    )


class Enums:
    params = (peers.OPERATIONS, [name for name in peers.ENUMS if name != "IntEnum"])
    param_names = ("operation", "enum")

    @timing.benchmark("enum operations", timing.times("IntEnum"))
    def track_operation(self, operation, enum):
        return _ratios(operation, enum, control="IntEnum")


class Native:
    params = (["DType", "native.DType", "py::native_enum"],)
    param_names = ("enum",)

    @timing.benchmark("into C++ and back", timing.times("py::enum_"))
    def track_round_trip(self, enum):
        return _ratios("native_call", enum, control="py::enum_")
