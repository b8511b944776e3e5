"""Other people's models, driven to their end. No worker here may call a host or run a script."""

from pathlib import Path

import pytest

from leafwork import bpmn
from leafwork.testing import drain

FOLDER = Path(__file__).parents[3] / "shared" / "data" / "models"
FILES = sorted(FOLDER.glob("*/*.bpmn"))
# Camunda refuses these too.
INVALID = {
    "src__main__resources__processes__credit__credit-application.bpmn": "not well-formed XML",
    "orchestration__feel__Archive__outbound_txn.bpmn": "it names no job type",
    "orchestration__feel__gsma-payee-transfer.bpmn": "it needs a condition",
}
# What the driver's made-up variables, or a file that the repository does not have, lead to in Camunda too.
EXPECTED = {"CONDITION_ERROR", "FORM_NOT_FOUND"}
ROUNDS = 60

pytestmark = pytest.mark.skipif(not FILES, reason="../shared/data/models is not there")


def made_up_variables(process):
    """A value for each correlation key and timer, and one that makes a flow of each gateway true."""
    variables = {}
    for node in process.nodes.values():
        if trigger := node.trigger:
            variables |= dict.fromkeys(getattr(trigger.key, "names", ()), "k")
            time = "2020-01-01T00:00:00Z" if trigger.form == "timeDate" else "PT1H"
            variables |= dict.fromkeys(getattr(trigger.name, "names", ()), time)
    return variables


class Driver:
    def __init__(self, app, sql, process):
        self.app, self.sql, self.process, self.tries = app, sql, process, 0
        for type in process.job_types:
            if not type.startswith(("io.camunda", "leafwork:")) and type not in app.tasks:
                app.task(type)(lambda: None)

    def run(self):
        variables = made_up_variables(self.process)
        if self.process.root.start:
            handle = self.app.start(self.process.id, variables)
        else:
            trigger = self.process.start_events[0].trigger
            if trigger.kind == "message":
                self.app.publish(trigger.name, variables=variables, ttl=0)
            elif trigger.kind == "signal":
                self.app.broadcast(trigger.name, variables)
            drain(self.app, ahead=86401 * (trigger.kind == "timer"))
            handle = self.app.handle(self.app.instances.list(process=self.process.id)[-1].id)
        for _ in range(ROUNDS):
            drain(self.app, ahead=0)
            seen = self.app.instances.inspect(handle.id)
            if seen.instance.state == "completed" or not self.move_on(seen):
                break
        return seen

    def move_on(self, seen):
        if seen.incidents:
            return self.choose_a_flow(seen.incidents[0])
        tasks = self.app.user_tasks.list(instance=seen.instance.id)
        topics = self.sql(
            "select topic from wait where topic is not null and owner = %s order by id desc",
            seen.instance.id,
        )
        if tasks:
            self.app.user_tasks.complete(tasks[0].id)
        elif topics:
            kind, name, key = topics[0][0].split("\x1f")
            self.app.publish(name, key, ttl=0) if kind == "message" else self.app.broadcast(name)
        else:
            drain(self.app, ahead=86400)
        return True

    def choose_a_flow(self, incident):
        """Looks for values that get past a gateway, as somebody who resolves its incident would."""
        flows = [flow for flow in self.process.nodes[incident.element].outgoing if flow.condition]
        self.tries += 1
        for flow in flows[self.tries % 2 :] + flows:
            for value in True, False, 0, 1, 10**6, *flow.condition.text.split('"')[1::2]:
                values = dict.fromkeys(flow.condition.names, value)
                if flow.condition(values) is True and self.tries < 15:
                    self.app.instances.set_variables(incident.element_key, values, local=True)
                    self.app.incidents.resolve(incident.id)
                    return True
        return False


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.stem[-50:])
def test_a_public_model_deploys_and_runs_to_an_end_or_an_incident(app, shared_connection, file):
    if file.name in INVALID:
        with pytest.raises(bpmn.InvalidModel, match=INVALID[file.name]):
            app.deploy(file)
        return

    def sql(query, *parameters):
        return shared_connection.execute(query.replace("from ", f"from {app.schema}."), parameters).fetchall()

    app.deploy(file, *file.parent.glob("*.dmn"))
    for process in bpmn.compile(file.read_bytes(), file.name).processes:
        seen = Driver(app, sql, process).run()
        assert seen.instance.state == "completed" or seen.incidents, seen.active
        assert {incident.kind for incident in seen.incidents} <= EXPECTED
