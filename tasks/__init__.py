"""The bundled tasks: one folder each, with a task.yaml."""
