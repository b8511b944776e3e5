"""The names of the job types that Leafwork serves itself. To the job core they are only names, each with a
reserved index (names.py). builtins/ has their tasks."""

PROCESS = "leafwork:process"
TIMER = "leafwork:timer"
SIGNAL = "leafwork:signal"
MESSAGE = "leafwork:message"
DECISION = "leafwork:decision"
USER_TASK = "io.camunda.zeebe:userTask"
HTTP = "io.camunda:http-json:1"
PYTHON = "leafwork:python"
JAVASCRIPT = "leafwork:javascript"

# Those that any worker serves without being told to.
ENGINE = (PROCESS, TIMER, SIGNAL, MESSAGE, DECISION)
