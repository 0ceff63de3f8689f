version: 1
name: policy
goal: >-
  Raise the true gain that this search policy reaches on simulated landscapes, at a fixed number of
  evaluations. The policy chooses which recipe each trial builds on.
recipe: $PREPARED/recipe
editable: [policy.py]
metric: {name: true_gain, direction: maximize}
knowledge: knowledge.md
on_change: restart
prepare: {command: python prepare.py, inputs: [prepare.py, evaluator]}
stages:
  run:
    command: cp policy.py "$TRIAL_OUTPUT"
    timeout: 10s
    memory: 1GB
    cpus: 1
  score:
    command: python score.py
    files: $PREPARED/evaluator
    data: {dev: $PREPARED/dev, test: $PREPARED/test}
    timeout: 1m
    memory: 1GB
    cpus: 1
limits: {artifact_size: 64KB}
seeds: {certificate: 10}
specialists:
  - name: tuner
    kind: tuner
    ranges:
      PATIENCE: {low: 1, high: 40, log: true}
      CLEAR: {low: 0.1, high: 6.0, log: true}
      DOUBT: {low: 0.3, high: 12.0, log: true}
      CROSSOVER: {low: 0.01, high: 0.7}
  - {name: plateaus, kind: llm, focus: "when to leave the head, and when to come back"}
  - {name: lines, kind: llm, focus: "which line to build on, from its score and its descendants"}
  - {name: crossover, kind: llm, focus: "when to combine two lines, and which"}
