"""Sizes beyond which input is refused. All are far above real use."""

MIB = 2**20

MEMBERS = 100_000
CONFIG_BYTES = 16 * MIB
HEADER_BYTES = 32 * MIB
SNAPSHOT_BYTES = 256 * MIB
WORKER_OUTPUT_BYTES = 64 * MIB
WORKER_MESSAGE_BYTES = 256 * MIB
