import re

from psycopg import pq

VISITORS = """
from django.core.management import call_command
from django.test import Client

call_command("migrate", verbosity=0)
client = Client(headers={"host": "localhost"})
print([client.post("/subscribe", {"email": f"{name}@example.com"}).status_code for name in ("a", "b", "a")])
print(client.post("/publish", {"subject": "Spring", "body": "Buds"}).status_code)
"""


def test_subscribers_are_welcomed_and_get_the_issue(run_example, new_database):
    options = pq.Conninfo.parse(new_database().encode())
    env = {option.envvar.decode(): option.val.decode() for option in options if option.val and option.envvar}
    answers, _ = run_example("django_site", "manage.py", "shell", "-v0", "-c", VISITORS, env=env)
    assert answers == "[201, 201, 400]\n202\n"
    mail, _ = run_example(
        "django_site", "manage.py", "leafwork", "worker", "--drain", "--concurrency=1", env=env
    )
    assert sorted(re.findall(r"Subject: (.*)\nFrom: .*\nTo: (\w+)", mail)) == [
        ("Report on Spring", "editor"),
        ("Spring", "a"),
        ("Spring", "b"),
        ("Welcome", "a"),
        ("Welcome", "b"),
    ]
    assert "2 of 2 copies were sent." in mail
