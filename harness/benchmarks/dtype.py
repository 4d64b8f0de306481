"""Each operation on `refquant.DType`, beside its peers."""

from .support import peers, timing


class Enums:
    params = (peers.OPERATIONS, peers.ENUMS)
    param_names = ("operation", "enum")
    unit = "seconds"

    def track_operation(self, operation, enum):
        return timing.sample(peers.enum_operations(enum)[operation])

    track_operation.pretty_name = "enum operations"


class Native:
    params = (peers.NATIVE_ENUMS,)
    param_names = ("enum",)
    unit = "seconds"

    def track_round_trip(self, enum):
        return timing.sample(peers.enum_operations(enum)["native_call"])

    track_round_trip.pretty_name = "into C++ and back"
