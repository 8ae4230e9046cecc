# Two replicas of berth serve. They need rbac.yaml, and the Secrets berth-store
# and berth-tls; docs/deploy.md makes those.
apiVersion: v1
kind: ConfigMap
metadata:
  name: berth
  namespace: berth-system
data:
  config.toml: |
    provider = "kubernetes"

    [sandbox]
    require = "container"   # no workspace runs in the server's own Pod

    [container]
    image = "buildpack-deps:scm"
    guest = "/usr/local/bin/berth-guest-linux-ARCH"   # smaller than berth, and copied into each Pod

    [kubernetes]
    namespace = "berth-workspaces"
    network_policy_enforced = false   # true once you have checked it

    [limits]
    cpus = 1
    memory = "2GiB"
---
# The repositories and the state directory. Every replica must see the same
# files, with locks that work across nodes.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: berth-state
  namespace: berth-system
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests:
      storage: 100Gi
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: berth
  namespace: berth-system
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: berth}
  template:
    metadata:
      labels: {app.kubernetes.io/name: berth}
    spec:
      serviceAccountName: berth
      enableServiceLinks: false
      # To save every workspace that a replica owns.
      terminationGracePeriodSeconds: 150
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        # By default the kubelet would change the mode of every file in the trees.
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: berth}
      containers:
        - name: berth
          image: localhost/berth:dev # yours, built from deploy/Dockerfile
          args:
            - serve
            - --listen=:7433
            - --advertise=https://$(POD_IP):7433 # with IPv6: https://[$(POD_IP)]:7433
            - --tls-cert=/tls/tls.crt
            - --tls-key=/tls/tls.key
          env:
            - name: POD_IP
              valueFrom:
                fieldRef: {fieldPath: status.podIP}
            - name: BERTH_STORE
              valueFrom:
                secretKeyRef: {name: berth-store, key: url}
            - {name: HOME, value: /state} # git's settings and credentials
            - {name: XDG_STATE_HOME, value: /state}
            - {name: XDG_CONFIG_HOME, value: /config}
          ports:
            - {name: https, containerPort: 7433}
          readinessProbe:
            httpGet: {path: /readyz, port: https, scheme: HTTPS}
            periodSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            requests: {cpu: 500m, memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: state, mountPath: /state}
            - {name: config, mountPath: /config/berth, readOnly: true}
            - {name: tls, mountPath: /tls, readOnly: true}
            - {name: temp, mountPath: /tmp}
      volumes:
        - name: state
          persistentVolumeClaim: {claimName: berth-state}
        - name: config
          configMap: {name: berth}
        - name: tls
          secret: {secretName: berth-tls}
        - name: temp
          emptyDir: {}
---
apiVersion: v1
kind: Service
metadata:
  name: berth
  namespace: berth-system
spec:
  selector: {app.kubernetes.io/name: berth}
  ports:
    - {name: https, port: 443, targetPort: https}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: berth
  namespace: berth-system
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: berth}
