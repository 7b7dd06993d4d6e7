apiVersion: v2
name: matins
description: Runs LLM agents unattended, on a fleet of Celery workers.
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
