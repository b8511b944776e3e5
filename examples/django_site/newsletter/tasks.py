import django
from django.core.mail import send_mail

from leafwork import Results, Tree
from leafwork.django import app
from newsletter.models import Subscriber

if django.VERSION >= (6, 0):
    from django.tasks import task
else:
    from django_tasks import task

SENDER = "news@example.com"


@task(priority=10)
def welcome(subscriber_id: int) -> None:
    """A task of Django's own framework."""
    send_mail("Welcome", "Glad to have you.", SENDER, [Subscriber.objects.get(id=subscriber_id).email])


# Trees and typed arguments are beyond that framework, so these three are Leafwork's. One worker serves all.


@app.task("send-issue")
def send_issue(subject: str, body: str) -> Tree[None]:
    emails = Subscriber.objects.values_list("email", flat=True)
    return report.job(subject) << [send_copy.job(email, subject, body) for email in emails]


@app.task("send-copy", max_attempts=5, rate="10/second")
def send_copy(email: str, subject: str, body: str) -> None:
    send_mail(subject, body, SENDER, [email])


@app.finalizer("report-on-issue")
def report(copies: Results[None], subject: str) -> None:
    summary = f"{len(copies.successes())} of {len(copies)} copies were sent."
    send_mail(f"Report on {subject}", summary, SENDER, ["editor@example.com"])
