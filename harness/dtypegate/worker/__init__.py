"""All that runs in a worker, on any Python from 3.10: it imports only `dtypegate.model`.

The host sends one JSON line a request and reads JSON lines back, on two pipes of their own, so
nothing that a subject prints can disturb them. The client is here too, as workers start workers.
"""
