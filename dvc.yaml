# A stage depends on all the code that it imports, which tests/test_layout.py checks.
# The costly stages list just that, so that other edits do not rerun them.
stages:
  check:
    cmd: python -m protoadapt.stages.check
    deps: [protoadapt]
    params:
      - params.yaml:
    outs: [data/params/views.json, data/params/baselines.json]

  fingerprint:  # exists only for local weights files
    foreach: ${weights}
    do:
      cmd: python -m protoadapt.stages.manifest weights ${key}
      always_changed: true
      outs:
        - data/own/weights-${key}.json

  watch:  # exists only for your own data
    foreach: ${own}
    do:
      cmd: python -m protoadapt.stages.manifest data ${key}
      always_changed: true
      outs:
        - data/own/data-${key}.json

  download:
    foreach: ${datasets}
    do:
      cmd: python -m protoadapt.stages.manifest download ${item}
      deps: [data/own, protoadapt/stages/manifest.py,
        protoadapt/stages/__init__.py, protoadapt/__init__.py, protoadapt/config.py, protoadapt/errors.py,
        protoadapt/hashing.py, protoadapt/messages.py, protoadapt/parallel.py, protoadapt/storage.py, protoadapt/data,
        protoadapt/benchmark/__init__.py, protoadapt/benchmark/studies.py,
        protoadapt/features/__init__.py, protoadapt/methods/__init__.py]
      params: [domains, own]
      outs:
        - data/manifests/${item}.json

  extract:
    foreach: ${datasets}
    do:
      cmd: python -m protoadapt.stages.extract ${item}
      deps: ["data/manifests/${item}.json", data/own, data/params/views.json, protoadapt/stages/extract.py,
        protoadapt/stages/__init__.py, protoadapt/__init__.py, protoadapt/config.py, protoadapt/errors.py,
        protoadapt/hashing.py, protoadapt/messages.py, protoadapt/parallel.py, protoadapt/storage.py, protoadapt/data,
        protoadapt/benchmark/__init__.py, protoadapt/benchmark/studies.py,
        protoadapt/features, protoadapt/methods/__init__.py, protoadapt/hardware.py,
        protoadapt/run/__init__.py, protoadapt/run/embed.py]
      params: [own, backbone, weights, features]
      outs:
        - data/features/${item}.npz

  mncp:  # with NN and NCP
    matrix:
      dataset: ${datasets}
    cmd: python -m protoadapt.stages.adapt mncp ${item.dataset}
    deps: &of_a_method ["data/features/${item.dataset}.npz", "data/manifests/${item.dataset}.json",
      protoadapt/stages/adapt.py, protoadapt/stages/extract.py,
      protoadapt/stages/__init__.py, protoadapt/__init__.py, protoadapt/config.py, protoadapt/errors.py,
      protoadapt/hashing.py, protoadapt/messages.py, protoadapt/parallel.py, protoadapt/storage.py, protoadapt/data,
      protoadapt/benchmark/__init__.py, protoadapt/benchmark/studies.py,
      protoadapt/features, protoadapt/methods, protoadapt/hardware.py, protoadapt/fit.py, protoadapt/finetune.py,
      protoadapt/scores.py, protoadapt/tracking.py, protoadapt/benchmark/grid.py, protoadapt/benchmark/mlflow_runs.py,
      protoadapt/run/__init__.py, protoadapt/run/embed.py]
    params: [methods, settings, splits, seeds, k, iterations]
    outs:
      - data/results/${item.dataset}/mncp.json

  cpr:
    matrix:
      dataset: ${datasets}
    cmd: python -m protoadapt.stages.adapt cpr ${item.dataset}
    deps: *of_a_method
    params: [methods, settings, splits, seeds, cpr, finetune, own]
    outs:
      - data/results/${item.dataset}/cpr.json

  baselines:  # every method that has no other stage
    matrix:
      dataset: ${datasets}
    cmd: python -m protoadapt.stages.adapt baselines ${item.dataset}
    deps: &of_any_method ["data/features/${item.dataset}.npz", "data/manifests/${item.dataset}.json",
      data/params/baselines.json, protoadapt/stages/adapt.py, protoadapt/stages/extract.py,
      protoadapt/stages/__init__.py, protoadapt/__init__.py, protoadapt/config.py, protoadapt/errors.py,
      protoadapt/hashing.py, protoadapt/messages.py, protoadapt/parallel.py, protoadapt/storage.py, protoadapt/data,
      protoadapt/benchmark/__init__.py, protoadapt/benchmark/studies.py,
      protoadapt/features, protoadapt/methods, protoadapt/hardware.py, protoadapt/fit.py, protoadapt/finetune.py,
      protoadapt/scores.py, protoadapt/tracking.py, protoadapt/benchmark/grid.py, protoadapt/benchmark/mlflow_runs.py,
      protoadapt/run/__init__.py, protoadapt/run/embed.py]
    params: [methods, settings, splits, seeds]
    outs:
      - data/results/${item.dataset}/baselines.json

  consensus:
    matrix:
      dataset: ${datasets}
    cmd: python -m protoadapt.stages.adapt consensus ${item.dataset}
    deps: *of_a_method
    params: [methods, settings, splits, seeds, consensus]
    outs:
      - data/results/${item.dataset}/consensus.json

  study:  # none by default
    matrix:
      study: ${studies}
      dataset: ${datasets}
    cmd: python -m protoadapt.stages.adapt study-${item.study} ${item.dataset}
    deps: *of_any_method
    params: [methods, splits, seeds, sweeps, k, iterations, cpr, finetune, consensus, own]
    outs:
      - data/results/${item.dataset}/study-${item.study}.json

  evaluate:
    cmd: python -m protoadapt.stages.evaluate
    deps: [data/results, protoadapt]
    params: [datasets, settings, methods]
    metrics:
      - metrics/summary.json: {cache: false}
    outs:
      - metrics/tasks.csv: {cache: false}
      - metrics/scores.csv: {cache: false}

  predictions:  # exists only for your own data
    foreach: ${own}
    do:
      cmd: python -m protoadapt.stages.predictions ${key}
      deps: [data/own, data/results, protoadapt]
      params: [datasets, own]
      outs:
        - data/predictions/${key}

  tables:  # none by default
    foreach: ${tables}
    do:
      cmd: python -m protoadapt.stages.tabulate ${item}
      deps: [data/results, data/published, protoadapt]
      params: [datasets, settings, methods, studies, splits]
      outs:
        - metrics/tables/${item}

  track:
    cmd: python -m protoadapt.stages.track
    deps: [metrics]
    always_changed: true

plots:
  - metrics/scores.csv:
      template: bar_horizontal
      x: score
      y: result
      title: Accuracy or H-score, %
