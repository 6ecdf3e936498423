# One string works too, such as image: registry.example.com/certlet:v1.0.0
image:
  # A released chart names its own. In a checkout you must set it; `make image` builds an image.
  repository: ""
  # The default is the chart's appVersion. To pin a digest, write v1.0.0@sha256:...
  tag: ""
  # Always, IfNotPresent or Never. The default is Kubernetes' own.
  pullPolicy: ""
imagePullSecrets: []

# --name. The default is the release's.
name: ""

# These seven are flags that change certlet's permissions. The Role follows them.
# --controllers: a name adds one, -name takes one away, and * is the default set.
controllers: ["*"]
# --leader-elect. Without it, replicas must be 1.
leaderElect: true
# --enable-gateway-api. Left null, it is on with the gateways or listenersets controller.
enableGatewayAPI: null
# --cert-manager-compat
certManagerCompat: false
# --routes-copy-keys: whoever can view a Route can then read its key.
routesCopyKeys: false
# --grantable-roles: view is a ClusterRole, role/x a Role.
grantableRoles: []
# --issuer-service-accounts: those whose tokens Issuers may request, as for Vault.
issuerServiceAccounts: []

# --cert-manager-annotations: serve cert-manager's annotations on Ingresses, Gateways and ListenerSets. It adds no permission.
certManagerAnnotations: false

# --issuer-ambient-credentials: Issuers may use the cloud identity of certlet's pod.
issuerAmbientCredentials: false
# --issuer-ambient-send-to: the Vault servers at which Issuers may log in with that identity.
issuerAmbientSendTo: []

# --schedule: a CronJob runs certlet at these times, in UTC, in place of the Deployment. For example "17 */6 * * *".
schedule: ""

# Any other flags, each as --flag=value.
extraArgs: []

rbac:
  # false leaves the ServiceAccount, Role and bindings to `certlet rbac`.
  create: true
serviceAccountAnnotations: {}

# The type of the Service for HTTP-01 challenges. Some cloud load balancers need NodePort.
http01ServiceType: ClusterIP

networkPolicy:
  enabled: false
  # The peers that may reach /metrics. Empty admits all.
  metricsFrom: []
  # The API server, ACME servers and DNS may be anywhere, so all is allowed.
  egress: [{}]

# These two are objects of the Prometheus Operator. Give them the labels by which your Prometheus selects them.
podMonitor:
  enabled: false
  labels: {}
  # The default is Prometheus' own.
  interval: ""
prometheusRule:
  enabled: false
  labels: {}

replicas: 2
podDisruptionBudget:
  enabled: true
  maxUnavailable: 1
  # If set, it replaces maxUnavailable.
  minAvailable: null
  unhealthyPodEvictionPolicy: AlwaysAllow
# A constraint with no labelSelector selects certlet's pods.
topologySpreadConstraints:
- {maxSkew: 1, topologyKey: kubernetes.io/hostname, whenUnsatisfiable: ScheduleAnyway}

# These meet the restricted Pod Security level. They set no runAsUser, because the image names a user, and OpenShift assigns its own.
podSecurityContext:
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}
containerSecurityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}

# More containers in certlet's pod. A container with no securityContext gets containerSecurityContext.
# With a schedule they become init containers with restartPolicy: Always, so that each Job can end.
extraContainers: []
extraVolumes: []
# The mounts of certlet's own container.
extraVolumeMounts: []

resources:
  requests: {cpu: 10m, memory: 64Mi}
  limits: {memory: 512Mi}
env: []
podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""
