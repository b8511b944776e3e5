"""The names of the job types that Leafwork serves itself."""

PROCESS = "leafwork:process"
TIMER = "leafwork:timer"
SIGNAL = "leafwork:signal"
MESSAGE = "leafwork:message"
DECISION = "leafwork:decision"
USER_TASK = "io.camunda.zeebe:userTask"
HTTP = "io.camunda:http-json:1"
PYTHON = "leafwork:python"
JAVASCRIPT = "leafwork:javascript"

ENGINE = (PROCESS, TIMER, SIGNAL, MESSAGE, DECISION)
# Their jobs make sense only as the engine writes them, so a model may not name them.
INTERNAL = frozenset({*ENGINE, USER_TASK})

# The header in which a connector's task lists the secrets that its mappings name.
SECRETS_HEADER = "leafwork:secrets"
