# The same file serves the checkout and every project that `protoadapt init` makes.
# The code may be installed anywhere, so a stage depends on a hash of what it imports, which `survey` writes.
stages:
  survey:
    cmd: python -m protoadapt.stages.survey
    always_changed: true
    outs: [data/survey]

  check:
    cmd: python -m protoadapt.stages.check
    deps: [data/survey/all.json]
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
      deps: [data/own, data/survey/benchmarks.json, data/survey/download.json]
      params: [domains, own]
      outs:
        - data/manifests/${item}.json

  extract:
    foreach: ${datasets}
    do:
      cmd: python -m protoadapt.stages.extract ${item}
      deps: ["data/manifests/${item}.json", data/own, data/params/views.json, data/survey/extract.json]
      params: [own, backbone, weights, features]
      outs:
        - data/features/${item}.npz
        - data/backbones/${item}  # their names, and the features of all but the first

  mncp:  # with NN and NCP
    matrix:
      dataset: ${datasets}
    cmd: python -m protoadapt.stages.adapt mncp ${item.dataset}
    deps: [&manifest "data/manifests/${item.dataset}.json", &features "data/features/${item.dataset}.npz",
      &backbones "data/backbones/${item.dataset}", data/survey/mncp.json]
    params: [methods, settings, splits, seeds, k, iterations]
    outs:
      - data/results/${item.dataset}/mncp.json

  cpr:
    matrix:
      dataset: ${datasets}
    cmd: python -m protoadapt.stages.adapt cpr ${item.dataset}
    deps: [*manifest, *features, *backbones, data/survey/cpr.json]
    params: [methods, settings, splits, seeds, cpr, finetune, own]
    outs:
      - data/results/${item.dataset}/cpr.json

  baselines:  # each of our methods that has no other stage
    matrix:
      dataset: ${datasets}
    cmd: python -m protoadapt.stages.adapt baselines ${item.dataset}
    deps: [*manifest, *features, *backbones, data/survey/baselines.json, data/params/baselines.json]
    params: [methods, settings, splits, seeds]
    outs:
      - data/results/${item.dataset}/baselines.json

  consensus:
    matrix:
      dataset: ${datasets}
    cmd: python -m protoadapt.stages.adapt consensus ${item.dataset}
    deps: [*manifest, *features, *backbones, data/survey/consensus.json]
    params: [methods, settings, splits, seeds, consensus]
    outs:
      - data/results/${item.dataset}/consensus.json

  own_methods:  # each module:Class in methods
    matrix:
      dataset: ${datasets}
    cmd: python -m protoadapt.stages.adapt own_methods ${item.dataset}
    deps: [*manifest, *features, *backbones, data/survey/own_methods.json]
    params: [methods, settings, splits, seeds]
    outs:
      - data/results/${item.dataset}/own_methods.json

  study:  # none by default
    matrix:
      study: ${studies}
      dataset: ${datasets}
    cmd: python -m protoadapt.stages.adapt study-${item.study} ${item.dataset}
    deps: [*manifest, *features, data/survey/study.json, data/params/baselines.json]
    params: [methods, splits, seeds, sweeps, k, iterations, cpr, finetune, consensus, own]
    outs:
      - data/results/${item.dataset}/study-${item.study}.json

  evaluate:
    cmd: python -m protoadapt.stages.evaluate
    deps: [data/results, data/survey/all.json]
    params: [datasets, settings, methods]
    metrics:
      - metrics/summary.json: {cache: false}
    outs:
      - metrics/tasks.csv: {cache: false}
      - metrics/scores.csv: {cache: false}
      - metrics/benchmarks

  predictions:  # exists only for your own data
    foreach: ${own}
    do:
      cmd: python -m protoadapt.stages.predictions ${key}
      deps: [data/own, data/results, data/survey/all.json]
      params: [datasets, own]
      metrics:
        - metrics/choice/${key}.json: {cache: false}
      outs:
        - data/predictions/${key}

  tables:  # none by default
    foreach: ${tables}
    do:
      cmd: python -m protoadapt.stages.tabulate ${item}
      deps: [data/results, data/survey/all.json]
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
