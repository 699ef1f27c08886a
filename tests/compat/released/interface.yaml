# The public interface of release 0.1.0.

# A flag that takes a value ends in `=`.
commands:
  serve: []
  scheduler-config: [--kubeconfig=, --lease=, --scheduler-name=, --tls-dir=, --url=]
  plan: [-f=, --filename=, -o=, --output=]
  explain: [-f=, --filename=, -n=, --namespace=, -o=, --output=]
  undo: [--moves-only]
  demo: [--keep]

# With their defaults.
variables:
  EVENKEEL_LISTEN: 127.0.0.1:8888
  EVENKEEL_PROBE_LISTEN: ''
  EVENKEEL_TLS_CERT_FILE: ''
  EVENKEEL_TLS_KEY_FILE: ''
  EVENKEEL_TLS_CLIENT_CA_FILE: ''
  EVENKEEL_LOG_LEVEL: info
  EVENKEEL_WATCH_TIMEOUT: 30s
  EVENKEEL_CHEAP_POOLS: ''
  EVENKEEL_WEIGHT_POOL: '1000'
  EVENKEEL_WEIGHT_SPREAD: '1'
  EVENKEEL_WEIGHT_ZONE: '0.01'
  EVENKEEL_MIN_ON_DEMAND: '0'
  EVENKEEL_SHORTLIST: 'off'
  EVENKEEL_EXCLUDE_NAMESPACES: kube-system
  EVENKEEL_REBALANCE: 'off'
  EVENKEEL_REBALANCE_INTERVAL: 10s
  EVENKEEL_REBALANCE_NAMESPACES: ''
  EVENKEEL_SETTLE_TIME: 2m
  EVENKEEL_MAX_MOVES: '5'
  EVENKEEL_SCHEDULER_NAMES: default-scheduler
  EVENKEEL_MOVE_EMPTY_DIR: 'off'
  EVENKEEL_SURGE: annotated
  EVENKEEL_MOVE_TIMEOUT: 10m
  EVENKEEL_BACKOFF: 5m
  EVENKEEL_DELETION_COST: 'off'
  EVENKEEL_NAMESPACE: ''
  EVENKEEL_LEASE_DURATION: 15s
  EVENKEEL_SCHEDULER_LEASE: ''

# With values that each takes.
annotations:
  evenkeel/min-on-demand: ['2', 50%]
  evenkeel/max-per-node: ['1']
  evenkeel/placement: ['off', 'on']
  evenkeel/rebalance: ['off', 'on', surge, downtime, 'on,surge']

routes: [POST /filter, POST /prioritize, POST /preempt, GET /healthz, GET /readyz, GET /metrics, GET /]

events: [MoveBlocked, MoveMissed, MoveUndone, Moved, MovesPaused, Moving, WouldMove]

metrics:
  evenkeel_process_virtual_memory_bytes:
    type: gauge
    labels: {}
  evenkeel_process_resident_memory_bytes:
    type: gauge
    labels: {}
  evenkeel_process_start_time_seconds:
    type: gauge
    labels: {}
  evenkeel_process_cpu_seconds_total:
    type: counter
    labels: {}
  evenkeel_process_open_fds:
    type: gauge
    labels: {}
  evenkeel_process_max_fds:
    type: gauge
    labels: {}
  evenkeel_request_duration_seconds:
    type: histogram
    labels:
      verb: [filter, prioritize, preempt]
  evenkeel_request_errors_total:
    type: counter
    labels:
      cause: [bad-request, unreadable-pod, internal]
      verb: [filter, prioritize, preempt]
  evenkeel_last_call_timestamp_seconds:
    type: gauge
    labels: {}
  evenkeel_bad_annotations_total:
    type: counter
    labels: {}
  evenkeel_misconfiguration:
    type: gauge
    labels:
      check: [empty-pool, never-called, full-nodes, overruled, sampled]
  evenkeel_cache_synced:
    type: gauge
    labels: {}
  evenkeel_cache_objects:
    type: gauge
    labels:
      kind: [nodes, pods, namespaces, deployments, replicasets, statefulsets, replicationcontrollers, poddisruptionbudgets,
        persistentvolumeclaims, persistentvolumes, csinodes, services]
  evenkeel_cache_staleness_seconds:
    type: gauge
    labels:
      kind: [nodes, pods, namespaces, deployments, replicasets, statefulsets, replicationcontrollers, poddisruptionbudgets,
        persistentvolumeclaims, persistentvolumes, csinodes, services]
  evenkeel_cache_lists_total:
    type: counter
    labels:
      kind: [nodes, pods, namespaces, deployments, replicasets, statefulsets, replicationcontrollers, poddisruptionbudgets,
        persistentvolumeclaims, persistentvolumes, csinodes, services]
  evenkeel_watch_events_total:
    type: counter
    labels:
      kind: [nodes, pods, namespaces, deployments, replicasets, statefulsets, replicationcontrollers, poddisruptionbudgets,
        persistentvolumeclaims, persistentvolumes, csinodes, services]
  evenkeel_odd_objects_total:
    type: counter
    labels:
      kind: [nodes, pods, namespaces, deployments, replicasets, statefulsets, replicationcontrollers, poddisruptionbudgets,
        persistentvolumeclaims, persistentvolumes, csinodes, services]
  evenkeel_assumptions_open:
    type: gauge
    labels: {}
  evenkeel_assumptions_total:
    type: counter
    labels:
      outcome: [confirmed, corrected, expired, dropped]
  evenkeel_replicas:
    type: gauge
    labels:
      pool: [cheap-0, on-demand]
  evenkeel_nodes:
    type: gauge
    labels:
      pool: [cheap-0, on-demand]
  evenkeel_rebalancer_leader:
    type: gauge
    labels: {}
  evenkeel_rebalancer_paused:
    type: gauge
    labels:
      reason: [stale-cache, scheduler, misses, ledger, api]
  evenkeel_rebalancer_passes_total:
    type: counter
    labels: {}
  evenkeel_plan_duration_seconds:
    type: histogram
    labels: {}
  evenkeel_moves_planned:
    type: gauge
    labels: {}
  evenkeel_moves_in_flight:
    type: gauge
    labels: {}
  evenkeel_moves_total:
    type: counter
    labels:
      outcome: [started, landed, missed, stalled, refused, undone, dropped]
  evenkeel_blocked_pods:
    type: gauge
    labels:
      reason: [not-ours, not-recreated, protected, opt-in, fit-unknown, no-fit, no-gain, gathers, single-replica, no-surge,
        rollout, not-ready, disruption-budget, refused, back-off, move-limit, emptying, terminating, pending]
  evenkeel_deletion_cost_writes_total:
    type: counter
    labels: {}
  evenkeel_scheduler_has_leader:
    type: gauge
    labels: {}

# The keys of `plan -o json`, with their types.
plan:
  moves[].pod: string
  moves[].from: string
  moves[].to: string
  moves[].reason: string
  moves[].code: string
  moves[].surge: boolean
  stays[].pod: string
  stays[].node: string
  stays[].reason: string
  stays[].code: string
  before.skew: number
  before.skewedWorkloads: number
  before.onDemandCpu: number
  before.onDemandNodesWithOnlyDaemonSets[]: string
  after.skew: number
  after.skewedWorkloads: number
  after.onDemandCpu: number
  after.onDemandNodesWithOnlyDaemonSets[]: string
  settings.EVENKEEL_CHEAP_POOLS: string
  settings.EVENKEEL_WEIGHT_POOL: string
  settings.EVENKEEL_WEIGHT_SPREAD: string
  settings.EVENKEEL_WEIGHT_ZONE: string
  settings.EVENKEEL_MIN_ON_DEMAND: string
  settings.EVENKEEL_EXCLUDE_NAMESPACES: string
  settings.EVENKEEL_REBALANCE: string
  settings.EVENKEEL_REBALANCE_NAMESPACES: string
  settings.EVENKEEL_SCHEDULER_NAMES: string
  settings.EVENKEEL_MOVE_EMPTY_DIR: string
  settings.EVENKEEL_SURGE: string
  settings.EVENKEEL_DELETION_COST: string
  settingsFrom: string
  notes[]: string

# The keys of `explain -o json`.
explain:
  pod: string
  node: string
  willMove: boolean
  to: string
  surge: boolean
  reason: string
  deletionCost.value: number
  deletionCost.ours: boolean
  nodes[].node: string
  nodes[].own: boolean
  nodes[].pool: string
  nodes[].health: string
  nodes[].missesFloor: boolean
  nodes[].wishes: number
  nodes[].cost.pool: number
  nodes[].cost.spread: number
  nodes[].cost.zone: number
  nodes[].cost.total: number
  nodes[].freeCpu: number
  ruledOut[].node: string
  ruledOut[].reason: string
  settings.EVENKEEL_CHEAP_POOLS: string
  settings.EVENKEEL_WEIGHT_POOL: string
  settings.EVENKEEL_WEIGHT_SPREAD: string
  settings.EVENKEEL_WEIGHT_ZONE: string
  settings.EVENKEEL_MIN_ON_DEMAND: string
  settings.EVENKEEL_EXCLUDE_NAMESPACES: string
  settings.EVENKEEL_REBALANCE: string
  settings.EVENKEEL_REBALANCE_NAMESPACES: string
  settings.EVENKEEL_SCHEDULER_NAMES: string
  settings.EVENKEEL_MOVE_EMPTY_DIR: string
  settings.EVENKEEL_SURGE: string
  settings.EVENKEEL_DELETION_COST: string
  settingsFrom: string
  notes[]: string

# The chart's values, with their defaults.
chart:
  install: second-scheduler
  image.repository: evenkeel
  image.tag: ''
  image.pullPolicy: IfNotPresent
  image.pullSecrets: []
  cheapPools: []
  rebalance.mode: 'off'
  rebalance.surge: annotated
  deletionCost: 'off'
  shortlist: 'on'
  env: {}
  namespaceOptIn: 'off'
  scheduler.name: evenkeel
  scheduler.image.repository: registry.k8s.io/kube-scheduler
  scheduler.image.tag: ''
  scheduler.extraArgs: []
  scheduler.resources.requests.cpu: 100m
  scheduler.resources.requests.memory: 256Mi
  scheduler.resources.limits.memory: 2Gi
  service.clusterIP: ''
  service.tlsSecret: evenkeel-tls
  monitoring.serviceMonitor: 'off'
  monitoring.alerts: 'off'
  monitoring.dashboard: 'off'
  monitoring.labels: {}
  ports.extender: 8888
  ports.metrics: 8889
  replicas: 2
  resources.requests.cpu: 100m
  resources.requests.memory: 160Mi
  resources.limits.memory: 512Mi
  priorityClassName: ''
  nodeSelector.kubernetes.io/os: linux
  tolerations: []
  affinity: {}
  podAnnotations: {}

chart choices:
  install: [second-scheduler, extender-service, extender-loopback]
  image.pullPolicy: [Always, IfNotPresent, Never]
  rebalance.mode: ['off', dry-run, 'on', false, true]
  rebalance.surge: ['off', annotated, 'on', false, true]
  deletionCost: ['off', 'on', false, true]
  shortlist: ['off', 'on', false, true]
  namespaceOptIn: ['off', 'on', false, true]
  monitoring.serviceMonitor: ['off', 'on', false, true]
  monitoring.alerts: ['off', 'on', false, true]
  monitoring.dashboard: ['off', 'on', false, true]

sandbox functions:
  NodeGroup.of: (name, price, *, minimum=0, maximum=20, priority=None, **node)
  sandbox: (*, scheduler=True, kubelet=True, audit=False, api_flags=())
  until: async (check, what="", *, timeout=30.0, interval=0.05)
  objects.timestamp: (seconds_ago=0)
  objects.condition: (kind, status, seconds_ago=0)
  objects.taint: (key, effect="NoSchedule", value="")
  objects.node: (name, cpu=4, *, cheap=False, zone=None, memory="64Gi", pods=110, labels=None, taints=(), resources=None,
    ready_for=0)
  objects.template: (app, *, cpu=1, memory="64Mi", labels=None, annotations=None, **spec)
  objects.resource: (api_version, kind, name, namespace="default", **fields)
  objects.pod: (name, *, app=None, namespace="default", **options)
  objects.deployment: (name, replicas, *, namespace="default", strategy=None, **options)
  objects.replica_set: (name, replicas, *, namespace="default", **options)
  objects.replication_controller: (name, replicas, *, namespace="default", **options)
  objects.stateful_set: (name, replicas, *, namespace="default", claims=(), **options)
  objects.daemon_set: (name, *, namespace="default", **options)
  objects.job: (name, parallelism=1, *, namespace="default", **options)
  objects.disruption_budget: (app, *, namespace="default", **spec)
  objects.service: (app, *, namespace="default")
  objects.namespace: (name, labels=None)
  objects.node_term: (key, *values)
  objects.prefer_nodes: (key, *values, weight=100)
  objects.require_nodes: (key, *values)
  objects.beside: (app, *, required=False, topology="kubernetes.io/hostname")
  objects.away_from: (app, *, required=False, topology="kubernetes.io/hostname")
  objects.name_of: (obj)
  objects.app_of: (pod)
  objects.node_of: (pod)
  objects.condition_of: (obj, kind)
  objects.has_ended: (pod)
  objects.is_live: (pod)
  objects.is_ready: (pod)

# `evenkeel` is what `box.serve` returns.
sandbox handles:
  box:
    account: async (name, rules, namespace="default")
    add: async (*items)
    autoscale: (groups, **timers)
    deploy: async (app, replicas, **options)
    pods: async (app=None)
    ready: async (app, replicas, timeout=30)
    roll: async (app, namespace="default", *, wait=True)
    scale: async (app, replicas, namespace="default", resource="deployments")
    serve: async (*, kubeconfig=None, port=None, wait=True, command=..., **settings)
    spread: async (app)
    token: async (account, namespace="default")
  box.api:
    create: async (obj, **params)
    create_all: async (objects)
    delete: async (resource, name, namespace="default", **options)
    get: async (resource, name, namespace="default")
    list: async (resource, namespace=None, *, labels="", fields="")
    patch: async (resource, name, patch, namespace="default", *, kind="merge")
    replace: async (obj)
    request: async (method, path, body=None, *, params=None, content_type="application/json")
    watch: (resource, since)
  box.kubelet:
    fail: (name, reason="ContainerCreating", *, after=0)
    mend: (name)
    delay: (name, *, ready=None, stop=None)
    finish: async (pod, phase="Succeeded")
    kill_node: async (name, *, delete_pods=True)
    remove_node: async (name)
    revive_node: async (name)
    set_pressure: async (name, on=True, kind="MemoryPressure")
    set_ready: async (pod, ready)
    set_taints: async (name, key, effects)
  box.plane:
    audit_events: ()
    client: (token=None)
    close: ()
    start_scheduler: async (config, *, kubeconfig=None, qps=5000, leader_elect=False, flags=())
    write_kubeconfig: (*, token=None, token_file=None, server=None, namespace="default")
  box.plane.etcd: &component
    freeze: ()
    kill: ()
    log: ()
    restart: async ()
    start: async (*, wait=True)
    stop: async (grace=10.0)
    thaw: ()
    wait_ready: async (timeout=60.0)
  box.plane.api_server: *component
  box.plane.controller_manager: *component
  box.plane.scheduler:
    freeze: ()
    kill: ()
    log: ()
    metrics: async ()
    restart: async ()
    start: async (*, wait=True)
    stop: async (grace=10.0)
    thaw: ()
    wait_ready: async (timeout=60.0)
  evenkeel:
    freeze: ()
    is_ready: async ()
    kill: ()
    log: ()
    metric: async (name, /, **labels)
    metrics: async ()
    records: ()
    restart: async ()
    start: async (*, wait=True)
    stop: async (grace=10.0)
    thaw: ()
    wait_ready: async (timeout=60.0)
