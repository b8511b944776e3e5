"""What remote workers and clients may ask of Leafwork, whatever protocol carries the request.

A protocol translates its requests into calls of a `Gateway`, and the results and errors back. The rules are
all here, and no protocol's status codes or field names are. Where a module's calls take or return one of
the store's record types, its `__all__` has that type too.
"""

from leafwork.gateway.gateway import Gateway

__all__ = ["Gateway"]
