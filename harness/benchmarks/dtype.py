"""Each operation on `refquant.DType`, beside its peers."""

from .support import peers, timing


class Enums:
    params = (peers.OPERATIONS, peers.ENUMS)
    param_names = ("operation", "enum")

    @timing.benchmark("enum operations")
    def track_operation(self, operation, enum):
        return timing.sample(peers.enum_operations(enum)[operation])


class Native:
    params = (peers.NATIVE_ENUMS,)
    param_names = ("enum",)

    @timing.benchmark("into C++ and back")
    def track_round_trip(self, enum):
        return timing.sample(peers.enum_operations(enum)["native_call"])
