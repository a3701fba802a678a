apiVersion: v2
name: oarlock
description: Runs Kubeflow and Volcano training jobs, in place of their own controllers
type: application
version: 0.1.0
kubeVersion: ">=1.29.0-0"
