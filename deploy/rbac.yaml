# All that berth may do in a cluster: make and reach Pods in one namespace.
#
# Whoever may make Pods in a namespace can read its Secrets, so the server and its
# own Secrets live in another.
apiVersion: v1
kind: Namespace
metadata:
  name: berth-system
---
apiVersion: v1
kind: Namespace
metadata:
  name: berth-workspaces
  labels:
    # "restricted" works too, unless a service has an image of its own.
    pod-security.kubernetes.io/enforce: baseline
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: berth
  namespace: berth-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: berth
  namespace: berth-workspaces
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [create, get, list, delete]
  # A WebSocket starts as a get. Newer clusters ask for create as well.
  - apiGroups: [""]
    resources: [pods/exec]
    verbs: [create, get]
  # A policy also holds its workspace's fencing token, hence update.
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [create, get, list, update, delete]
  # Only with kubernetes.volume.
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [create, get, list, delete]
  # Only to say why a service is not healthy.
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
  # Only to say why a Pod is slow to start.
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: berth
  namespace: berth-workspaces
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: berth
subjects:
  - kind: ServiceAccount
    name: berth
    namespace: berth-system
