stages:
  fingerprint:  # exists only for local weights files
    foreach: ${weights}
    do:
      cmd: python -m stages.fingerprint ${key}
      always_changed: true
      outs:
        - data/own/weights-${key}.json

  watch:  # exists only for your own data
    foreach: ${own}
    do:
      cmd: python -m stages.watch ${key}
      always_changed: true
      outs:
        - data/own/data-${key}.json

  download:
    foreach: ${datasets}
    do:
      cmd: python -m stages.download ${item}
      deps: [data/own, stages/download.py, protoadapt/datasets]
      params: [domains, own]
      outs:
        - data/manifests/${item}.json

  extract:
    foreach: ${datasets}
    do:
      cmd: python -m stages.extract ${item}
      deps:
        - data/manifests/${item}.json
        - data/own
        - stages/extract.py
        - protoadapt/datasets
        - protoadapt/features
      params: [own, backbone, weights, features, methods, studies, finetune.enabled]  # the last three decide on views
      outs:
        - data/features/${item}.npz

  mncp:  # with NN and NCP
    foreach: ${datasets}
    do:
      cmd: python -m stages.adapt mncp ${item}
      deps: &method_deps
        - data/features/${item}.npz
        - stages/adapt.py
        - protoadapt/methods
        - protoadapt/finetuning
        - protoadapt/features
        - protoadapt/datasets/catalogue.yaml
        - protoadapt/datasets/splits.py
        - protoadapt/evaluation/fits.py
        - protoadapt/evaluation/grid.py
        - protoadapt/evaluation/label_free.py
        - protoadapt/evaluation/pictures.py
        - protoadapt/evaluation/results.py
        - protoadapt/evaluation/scores.py
        - protoadapt/evaluation/tasks.py
      params: [methods, settings, splits, seeds, k, iterations]
      outs:
        - data/results/${item}/mncp.json

  cpr:
    foreach: ${datasets}
    do:
      cmd: python -m stages.adapt cpr ${item}
      deps: *method_deps
      params: [methods, settings, splits, seeds, cpr, finetune]
      outs:
        - data/results/${item}/cpr.json

  baselines:
    foreach: ${datasets}
    do:
      cmd: python -m stages.adapt baselines ${item}
      deps: *method_deps
      params: [methods, settings, splits, seeds, jda, capls, spl, ovanet]
      outs:
        - data/results/${item}/baselines.json

  consensus:
    foreach: ${datasets}
    do:
      cmd: python -m stages.adapt consensus ${item}
      deps: *method_deps
      params: [methods, settings, splits, seeds, consensus]
      outs:
        - data/results/${item}/consensus.json

  study:  # none by default
    matrix:
      study: ${studies}
      dataset: ${datasets}
    cmd: python -m stages.study ${item.study} ${item.dataset}
    deps:
      - data/features/${item.dataset}.npz
      - stages/study.py
      - protoadapt/methods
      - protoadapt/evaluation
    params: [methods, splits, seeds, sweeps, k, iterations, cpr, finetune, ovanet, consensus]
    outs:
      - data/results/${item.dataset}/study-${item.study}.json

  evaluate:
    cmd: python -m stages.evaluate
    deps:
      - data/results
      - stages/evaluate.py
      - protoadapt/evaluation/metrics_files.py
      - protoadapt/evaluation/results.py
    params: [datasets]
    metrics:
      - metrics/summary.json: {cache: false}
    outs:
      - metrics/tasks.csv: {cache: false}
      - metrics/scores.csv: {cache: false}

  predictions:  # exists only for your own data
    foreach: ${own}
    do:
      cmd: python -m stages.predictions ${key}
      deps: [data/own, data/results, stages/predictions.py, protoadapt/evaluation]
      params: [datasets]
      outs:
        - data/predictions/${key}

  tables:  # none by default
    foreach: ${tables}
    do:
      cmd: python -m stages.tables ${item}
      deps: [data/results, data/published, stages/tables.py, protoadapt/reproduction]
      params: [datasets, studies, splits]
      outs:
        - metrics/tables/${item}

  track:
    cmd: python -m stages.track
    deps: [metrics]
    always_changed: true

plots:
  - metrics/scores.csv:
      template: bar_horizontal
      x: score
      y: result
      title: Accuracy or H-score, %
