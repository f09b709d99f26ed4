"""The stages of dvc.yaml. Each is a process that reads and writes the workspace."""
