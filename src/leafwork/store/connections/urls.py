"""PostgreSQL URLs as other tools write them, translated for libpq.

A URL holds a password, so an error here may name a parameter but never quotes a value.
"""

import re
from urllib.parse import quote, unquote, unquote_plus

from leafwork.errors import ConfigurationError

# As in libpq, the credentials end at the first @, unless a slash comes before it.
_URL = re.compile(
    r"(?P<jdbc>jdbc:)?(?:postgres|postgresql|postgis|pgsql|psql)(?P<driver>\+\w+)?://"
    r"(?P<credentials>[^@/]*@)?(?P<hosts>[^/?]*)(?P<path>[^?]*)(?:\?(?P<query>.*))?",
    re.IGNORECASE | re.DOTALL,
)
_HOST = re.compile(r"(\[[^\]@]*\]|[^:@]*)(?::([0-9]*))?")

ESCAPING_HINT = "In a name or a password, write @ as %40, / as %2F, & as %26 and % as %25."

# These tune another client's pool, caches or driver, and say nothing of the server or how to reach it.
_IGNORED = {
    *("pgbouncer", "connection_limit", "pool_timeout", "socket_timeout", "statement_cache_size"),  # Prisma
    *("max_connection_lifetime", "max_idle_connection_lifetime", "uselibpqcompat"),
    *("prepared_statement_cache_size", "max_cached_statement_lifetime", "command_timeout"),  # asyncpg
    *("pool", "max_connections", "checkout_timeout", "reaping_frequency", "idle_timeout"),  # Rails
    *("prepared_statements", "statement_limit", "advisory_locks", "encoding", "reconnect"),
    *("prepareThreshold", "preparedStatementCacheQueries", "reWriteBatchedInserts"),  # JDBC
    *("socketTimeout", "tcpKeepAlive", "stringtype", "defaultRowFetchSize"),
    *("supa", "workaround"),  # Supabase
    *("async_fallback", "prepare_threshold", "conn_max_age"),  # SQLAlchemy, psycopg and django-environ
}
_RENAMED = {
    "ApplicationName": "application_name",
    "channelBinding": "channel_binding",
    "connectTimeout": "connect_timeout",
    "gssEncMode": "gssencmode",
    "database": "dbname",
    "username": "user",
}
_SCHEMA = ("schema", "currentSchema", "search_path", "schema_search_path")
_DEFAULT_PATHS = ("public", '"$user",public', "$user,public")
_SERVER_TYPES = {"any": "any", "primary": "read-write", "master": "read-write"}
_ENCRYPTED = ("require", "verify-ca", "verify-full")

Parameters = dict[str, str]


def is_postgres_url(text: str) -> bool:
    return bool(_URL.fullmatch(text))


def for_libpq(text: str, *, plus_is_space: bool = False) -> str:
    """Text that is no PostgreSQL URL is left as it is, and so is a parameter that is not known here."""
    if not (url := _URL.fullmatch(text)):
        return text
    credentials, hosts, path = url["credentials"] or "", url["hosts"], url["path"]
    # libpq would take a part of such a password for a host or a port, and quote it in its error.
    if not all(map(_HOST.fullmatch, hosts.split(","))) or "@" in path:
        raise ConfigurationError(f"the database's URL has no valid host and port. {ESCAPING_HINT}")
    if credentials.endswith(":***@"):
        raise ConfigurationError(
            "the password in the database's URL is ***, which is how str() of SQLAlchemy's URL hides it. "
            "Pass the URL object itself."
        )
    parameters = _parameters(url["query"] or "", plus_is_space or bool(url["jdbc"] or url["driver"]))
    _drop_default_schema(parameters)
    _translate_tls(parameters, jdbc=bool(url["jdbc"]))
    if parameters.get("targetServerType") in _SERVER_TYPES:
        parameters["target_session_attrs"] = _SERVER_TYPES[parameters.pop("targetServerType")]
    query = "&".join(f"{_quoted(name)}={_quoted(value)}" for name, value in parameters.items())
    return f"postgresql://{credentials}{hosts}{path}{query and '?'}{query}".replace(" ", "%20")


def _quoted(text: str) -> str:
    return quote(text, safe=",", errors="surrogateescape")


def _parameters(query: str, plus_is_space: bool) -> Parameters:
    parameters: Parameters = {}
    hosts = []
    for pair in filter(None, query.split("&")):
        name, equals, value = pair.partition("=")
        if not equals:
            raise ConfigurationError(f"a parameter in the database's URL has no value. {ESCAPING_HINT}")
        decode = unquote_plus if plus_is_space or pair.startswith("options=-c+") else unquote
        name, value = _RENAMED.get(name, unquote(name)), decode(value, errors="surrogateescape")
        if name == "host":
            hosts.append(value)
        elif name not in _IGNORED and parameters.setdefault(name, value) != value:
            raise ConfigurationError(f"the database's URL gives {name!r} two values. Keep one.")
    return parameters | _joined_hosts(hosts, parameters.get("port", ""))


def _joined_hosts(given: list[str], default_port: str) -> Parameters:
    """SQLAlchemy repeats host=NAME:PORT for each server, where libpq would keep only the last."""
    pairs = [re.fullmatch(r"([\w.-]+):([0-9]+)", host) or (host, host, default_port) for host in given]
    joined = {"host": ",".join(pair[1] for pair in pairs)} if pairs else {}
    if any(pair[2] != default_port for pair in pairs):
        joined["port"] = ",".join(pair[2] for pair in pairs)
    return joined


def _drop_default_schema(parameters: Parameters) -> None:
    # Only "public" is dropped. Ignoring another would make apps that differ only in it share their jobs.
    for name in _SCHEMA:
        if parameters.pop(name, "public").replace(" ", "") not in _DEFAULT_PATHS:
            raise ConfigurationError(
                f"the database's URL has the parameter {name!r}, but Leafwork's tables have their own "
                "schema. Leave it out, and name that schema with App(schema=...) or --schema. For your "
                "handlers' SQL, add options=-csearch_path%3DNAME."
            )


def _translate_tls(parameters: Parameters, jdbc: bool) -> None:
    """Leaves one `sslmode`, which is the strictest that any parameter asks for."""
    modes = {"sslmode": parameters.pop("sslmode", None), "ssl": parameters.pop("ssl", None)}
    unverified = parameters.get("sslfactory") == "org.postgresql.ssl.NonValidatingFactory"
    if unverified:
        del parameters["sslfactory"]
    if (switch := (modes["ssl"] or "").lower()) in ("true", "1"):
        modes["ssl"] = "verify-full" if jdbc and not unverified and not modes["sslmode"] else "require"
    elif switch in ("false", "0"):
        modes["ssl"] = None
    if parameters.get("sslaccept") in ("strict", "accept_invalid_certs"):
        modes["sslaccept"] = "verify-full" if parameters.pop("sslaccept") == "strict" else None
        if "sslcert" in parameters and "sslkey" not in parameters:  # Prisma's name for the server's CA
            parameters.setdefault("sslrootcert", parameters.pop("sslcert"))
    asked = {"require" if mode == "no-verify" else mode for mode in modes.values() if mode is not None}
    if len(asked) > 1 and not asked <= {"prefer", *_ENCRYPTED}:
        names = " and ".join(repr(name) for name, mode in modes.items() if mode is not None)
        raise ConfigurationError(f"{names} in the database's URL disagree about TLS. Give only sslmode.")
    if asked:
        parameters["sslmode"] = next((mode for mode in reversed(_ENCRYPTED) if mode in asked), min(asked))
