apiVersion: v2
name: dfah
description: A fleet that replays tool-using agents, and measures whether they repeat themselves
type: application
version: 0.3.0
appVersion: "0.3.0"
kubeVersion: ">=1.27.0-0"
