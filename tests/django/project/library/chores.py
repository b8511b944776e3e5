from library.tasks import task


@task
def dust():
    return "dusted"
