"""Every exception that Leafwork raises or that a handler may raise to steer its job."""


class LeafworkError(Exception):
    """The base of every error in Leafwork."""


class EmbeddedServerError(LeafworkError):
    """The embedded PostgreSQL server could not be found, made or started."""
