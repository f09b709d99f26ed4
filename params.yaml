# Meterwatch's settings. docs/settings.md lists every key; one that is left out keeps its default.
# Leave the sections in place, even when empty: the stages in dvc.yaml depend on them.

timezone: UTC
exempt_categories: [hospital, school, government, state_bank]

reading: {}

training:
  seed: 0
  trials: 6
  tuning_seconds: 60
  max_meters: 2000
  smote: false

networks: {}
interval: {}
history: {}
indicator: {}
balance: {}

leads:
  false_alarms: 0.01
  prevalence: 0.02

review:
  auto_promote: false

serving: {}
monitor: {}
cluster: {}
