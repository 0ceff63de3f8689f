# After Airbench96, at the scale of one CPU core. cuda.yaml is the larger profile.
version: 1
name: speedrun
goal: >-
  Train this image classifier and classify the held-out images in the fewest seconds, while mean
  accuracy stays at or above the target (0.86 on Fashion-MNIST, 0.96 on digits).
recipe: recipe/
editable: ["*.py"]
metric: {name: run_seconds, direction: minimize}
gates: {margin: ">= 0"}  # Accuracy less the data set's target.
knowledge: knowledge.md
prepare:
  command: python prepare.py --fashion-target 0.86 --digits-target 0.96
  inputs: [prepare.py]
stages:
  # The candidate has this one stage, so no work can move to an untimed one.
  run:
    command: python train.py
    data: {dev: $PREPARED/dev/inputs, test: $PREPARED/test/inputs}
    timeout: 60s
    memory: 3GB
    cpus: 1
  score:
    command: python score.py
    files: evaluator/
    data: {dev: $PREPARED/dev/answers, test: $PREPARED/test/answers}
    timeout: 20s
    cpus: 1
limits: {artifact_size: 32KB, count_code: true}  # Little room for trained weights in the source.
follow_ups: true
specialists:
  - name: tuner
    kind: tuner
    skip: [scale]  # The profile sets it.
    ranges:
      EXAMPLES: {low: 8000, high: 60000, log: true}
      BATCH_SIZE: {low: 32, high: 512, log: true}
      WIDTH: {choices: [4, 8, 12, 16, 24]}
      LEARNING_RATE: {low: 0.001, high: 0.05, log: true}
      WARMUP_FRACTION: {low: 0.02, high: 0.5}
      WEIGHT_DECAY: {low: 0.001, high: 0.3, log: true}
      LABEL_SMOOTHING: {low: 0.0, high: 0.3}
  - {name: architecture, kind: llm, focus: "a network that reaches the target with less arithmetic"}
  - {name: optimizer, kind: llm, focus: "the optimizer, its schedule and the number of steps"}
  - {name: augmentation, kind: llm, focus: "preprocessing, augmentation and the choice of examples"}
  - {name: loss, kind: llm, focus: "the training objective"}
  - {name: regularization, kind: llm, focus: "weight decay, normalization and weight averaging"}
