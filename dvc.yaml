# What depends on what. `meterwatch ingest` and `meterwatch train` run these stages as Prefect
# tasks, and `dvc repro` runs them by itself.
stages:
  plan:
    desc: Hash the installed code, and note which models were asked for.
    cmd: python3 -P -m meterwatch.stages plan
    always_changed: true
    outs:
      - build/plan.json: {cache: false}

  read:
    desc: Read and validate each batch in data/ that the store doesn't hold yet.
    cmd: python3 -P -m meterwatch.stages read
    deps: [data]
    params:
      - timezone
      - reading
      - build/plan.json: [code.read]
    outs:
      - store: {cache: false, persist: true}

  examples:
    foreach: &detectors [interval, history, indicator]
    do:
      desc: Split by meter, inject attacks or take inspections as labels, and compute features.
      cmd: python3 -P -m meterwatch.stages examples ${item}
      deps: [store/manifest.json]
      params:
        - timezone
        - exempt_categories
        - training.seed
        - training.max_meters
        - ${item}
        - build/plan.json: [outcomes, "code.examples_${item}", open_leads, "${item}.models", "${item}.as_of"]
      outs:
        - build/${item}/examples: {cache: false}

  model:
    foreach: *detectors
    do:
      desc: Tune with Optuna, fit, calibrate, evaluate, and keep the best model.
      cmd: python3 -P -m meterwatch.stages model ${item}
      deps: [store/manifest.json, "build/${item}/examples"]
      params:
        - training
        - networks
        - leads
        - ${item}
        - build/plan.json: [outcomes, "code.model_${item}", "${item}"]
      outs:
        - build/${item}/model
      metrics:
        - build/${item}/report.json
