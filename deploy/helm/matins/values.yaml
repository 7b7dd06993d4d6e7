# Required: an image of Matins with your workspace in /workspace. A new tag rolls the fleet.
image: ""
imagePullSecrets: []

# A Secret that you have made. Each key becomes a variable in every pod: MATINS_DATABASE_URL,
# MATINS_REDIS_URL, MATINS_LINK_SECRET, and whatever matins.yaml and the skills read.
secret: matins
# Variables that are no secret.
env: {}

# Your longest model or skill timeout. A worker that is stopping finishes the calls in flight.
longestCallSeconds: 60

# One Deployment for each. A lane of your own must also be in matins.yaml. Set one to null to drop it.
lanes:
  realtime:
    replicas: 2
    concurrency: 32
    maxReplicas: 10
    resources:
      requests: {cpu: 250m, memory: 512Mi}
      limits: {memory: 2Gi}
  default:
    replicas: 2
    concurrency: 32
    maxReplicas: 10
    resources:
      requests: {cpu: 250m, memory: 512Mi}
      limits: {memory: 2Gi}
  batch:
    replicas: 1
    concurrency: 8
    maxReplicas: 10
    resources:
      requests: {cpu: "1", memory: 1Gi}
      limits: {memory: 4Gi}

beat:
  replicas: 2
  resources:
    requests: {cpu: 50m, memory: 192Mi}
    limits: {memory: 512Mi}

console:
  replicas: 2
  port: 8470
  # Where people and outside systems reach it. Default: the ingress's host.
  url: ""
  resources:
    requests: {cpu: 50m, memory: 192Mi}
    limits: {memory: 512Mi}

ingress:
  host: ""  # There is none without this.
  className: ""
  tlsSecret: ""
  annotations: {}
  # These carry their own proof. Add / to expose the pages and the API too.
  paths: [/hooks, /callbacks, /answers]

# The Secret then needs FLOWER_BASIC_AUTH, as user:password.
flower:
  enabled: false
  port: 5555
  resources:
    requests: {cpu: 50m, memory: 192Mi}
    limits: {memory: 512Mi}

# `matins migrate && matins apply`, before each install and upgrade.
hook:
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 1Gi}

# A ServiceMonitor and alert rules, for the Prometheus Operator.
monitoring:
  enabled: false
  # A Secret whose key `token` is a viewer's token. It is kept apart, so that skills cannot read it.
  tokenSecret: matins-metrics
  labels: {}

# Scales each lane between its `replicas` and `maxReplicas`. It reads the metrics above.
keda:
  enabled: false
  prometheusUrl: ""

# For every pod. The hook runs before the chart's own objects exist, so these must already.
serviceAccountName: ""
volumes: []
volumeMounts: []
podAnnotations: {}
nodeSelector: {}
tolerations: []
