"""Leafwork, at its defaults and through its public interface."""

from bench.drivers.trial import trial
from leafwork import App

app = App(trial.address)
