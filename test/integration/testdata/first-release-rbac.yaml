# What the first release printed for its default controllers. Never change it.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: certlet
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: certlet
rules:
- apiGroups:
  - ""
  resources:
  - configmaps
  verbs:
  - create
  - delete
  - get
  - list
  - patch
  - update
  - watch
- apiGroups:
  - ""
  resources:
  - events
  verbs:
  - create
- apiGroups:
  - ""
  resources:
  - secrets
  verbs:
  - create
  - delete
  - get
  - list
  - update
  - watch
- apiGroups:
  - ""
  resources:
  - services
  verbs:
  - list
  - watch
- apiGroups:
  - coordination.k8s.io
  resources:
  - leases
  verbs:
  - create
- apiGroups:
  - coordination.k8s.io
  resourceNames:
  - certlet
  resources:
  - leases
  verbs:
  - get
  - update
- apiGroups:
  - networking.k8s.io
  resources:
  - ingresses
  verbs:
  - create
  - delete
  - get
  - list
  - update
  - watch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: certlet
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: certlet
subjects:
- kind: ServiceAccount
  name: certlet
