# An agent's skills as the recipe. Only their text may change, and the gate guards the cases that it already got right.
version: 1
name: skills
goal: Reword the skills' descriptions so that the agent picks the right skill for more requests.
recipe: recipe/
editable: ["skills/*.md"]
metric: {name: accuracy, direction: maximize}
gates: {regressions: "<= 1"}
noise: 0
stages:
  run: {command: cp -r skills "$TRIAL_OUTPUT", timeout: 10s}
  predict:
    command: python agent.py
    data: {dev: cases/dev/requests.txt, test: cases/test/requests.txt}
    timeout: 1m
  score:
    command: python score.py
    files: evaluator/
    data: {dev: cases/dev/answers.csv, test: cases/test/answers.csv}
specialists:
  - {name: writer, kind: llm, focus: "the words that users choose for each need"}
