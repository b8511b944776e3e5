from bench.drivers.leafwork import app, draining, enqueueing, pacing, processes, starting, trees
from bench.drivers.trial import trial

MODULES = draining, enqueueing, pacing, processes, starting, trees
[shape] = {getattr(module, trial.shape) for module in MODULES if hasattr(module, trial.shape)}
with app:
    app.migrate()
    shape()
trial.report()
