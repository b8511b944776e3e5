"""SpiffWorkflow, in memory: it serializes and stores nothing."""

from SpiffWorkflow.bpmn import BpmnWorkflow
from SpiffWorkflow.bpmn.parser import BpmnParser, TaskParser
from SpiffWorkflow.bpmn.parser.util import full_tag
from SpiffWorkflow.bpmn.script_engine import PythonScriptEngine
from SpiffWorkflow.bpmn.specs.defaults import NoneTask
from SpiffWorkflow.task import Task

from bench.drivers.trial import trial
from bench.models import MODELS


class Note(NoneTask):
    """A custom task class is SpiffWorkflow's quickest way to call Python, since no script is evaluated."""

    def __init__(self, *args: object, **kwargs: object) -> None:
        super().__init__(*args, **kwargs)
        self.manual = False

    def _run_hook(self, task: Task) -> bool:
        trial.seen.append(task.data["number"])
        return True


class Parser(BpmnParser):
    OVERRIDE_PARSER_CLASSES = {full_tag("serviceTask"): (TaskParser, Note)}  # noqa: RUF012 (its own convention)


parser = Parser()
parser.add_bpmn_file(str(MODELS / "one_task.bpmn"))
spec, engine, completed = parser.get_spec("one-task"), PythonScriptEngine(), 0
with trial.clock():
    for number in range(trial.count):
        workflow = BpmnWorkflow(spec, script_engine=engine)
        workflow.task_tree.children[0].data["number"] = number
        workflow.do_engine_steps()
        completed += workflow.is_completed()
assert completed == trial.count
trial.report()
