# Who the worker is, and all that it needs. Pods do not run as this account, and get no token.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: sandbatch-worker
  namespace: sandbatch
automountServiceAccountToken: false
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: sandbatch-worker
  namespace: sandbatch
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [create, get, list, watch, delete]
  # kubectl attaches with GET over WebSocket, and with POST over SPDY.
  - apiGroups: [""]
    resources: [pods/attach]
    verbs: [get, create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: sandbatch-worker
  namespace: sandbatch
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: sandbatch-worker
subjects:
  - kind: ServiceAccount
    name: sandbatch-worker
    namespace: sandbatch
