"""Deploys models, and runs their instances: loads one, has `bpmn` take a step, and stores what it decides."""
