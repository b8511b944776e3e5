from django.db import transaction
from django.forms import modelform_factory
from django.http import JsonResponse
from django.urls import path
from django.views.decorators.http import require_POST

from leafwork.django import app
from newsletter import tasks
from newsletter.models import Subscriber

SubscriberForm = modelform_factory(Subscriber, fields=["email"])


@require_POST
@transaction.atomic
def subscribe(request):
    form = SubscriberForm(request.POST)
    if not form.is_valid():
        return JsonResponse(form.errors, status=400)
    # No on_commit is needed: the job is a row in the same transaction.
    result = tasks.welcome.enqueue(form.save().id)
    return JsonResponse({"task": result.id}, status=201)


@require_POST
def publish(request):
    handle = app.enqueue(tasks.send_issue.job(request.POST["subject"], request.POST["body"]))
    return JsonResponse({"job": handle.id}, status=202)


urlpatterns = [path("subscribe", subscribe), path("publish", publish)]
