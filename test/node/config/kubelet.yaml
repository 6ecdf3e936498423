apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
podLogsDir: "{{.Dir}}/pods"
clusterDomain: {{.ClusterDomain}}
clusterDNS: [{{.Address}}]
resolvConf: ""
authentication:
  x509: {clientCAFile: "{{.Dir}}/ca.crt"}
# It serves nothing until someone approves its request.
serverTLSBootstrap: true
# Mounted Secrets follow within seconds, not a minute.
syncFrequency: 5s

# The rest leaves the machine's cgroups, sysctls and disk alone.
featureGates: {KubeletInUserNamespace: true}
cgroupsPerQOS: false
enforceNodeAllocatable: []
failSwapOn: false
protectKernelDefaults: true
oomScoreAdj: 0
localStorageCapacityIsolation: false
evictionHard: {memory.available: 1Mi}
imageGCHighThresholdPercent: 100
