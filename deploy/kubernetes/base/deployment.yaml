apiVersion: apps/v1
kind: Deployment
metadata:
  name: tenter
spec:
  replicas: 3
  strategy:
    # A successor is ready before a replica hands its runs over.
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: {app.kubernetes.io/name: tenter}
  template:
    metadata:
      labels: {app.kubernetes.io/name: tenter}
    spec:
      # The preStop sleep (5), limits.drain_s (25), and up to 10 for the last commits and spans. Raise it with drain_s.
      terminationGracePeriodSeconds: 45
      automountServiceAccountToken: false
      # They would be TENTER_* variables, like the server's own settings.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        # Else every start would walk all of a shared data folder.
        fsGroupChangePolicy: OnRootMismatch
        # It commonly blocks user namespaces, so commands get the lower level of docs/reference/sandbox.md.
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: tenter}
      containers:
        - name: tenter
          image: tenter:0.2.0
          args: [serve, /config]
          env:
            - name: TENTER_DATABASE
              valueFrom:
                secretKeyRef: {name: tenter-database, key: url}
            - name: TENTER_ADVERTISE
              valueFrom:
                fieldRef: {fieldPath: status.podIP}
            - {name: TENTER_TOKENS, value: /secrets/tokens.yaml}
            - {name: TENTER_LOG_FORMAT, value: json}
          envFrom:
            # For model keys, OTEL_*, and settings such as TENTER_MODEL, TENTER_OIDC_ISSUER, TENTER_A2A and TENTER_MCP.
            - secretRef: {name: tenter-environment, optional: true}
          ports:
            # gRPC, HTTP, the console, A2A and MCP share it.
            - {name: api, containerPort: 50051}
          # /livez stays up while the database is away, since a restart would not help.
          startupProbe:
            httpGet: {port: 50051, path: /livez}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {port: 50051, path: /livez}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {port: 50051, path: /readyz}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 2
          lifecycle:
            # Lets proxies drop the pod before it begins to refuse calls.
            preStop:
              exec:
                command: [sleep, "5"]
          resources:
            requests: {cpu: 500m, memory: 512Mi}
            limits: {memory: 2Gi}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
            - {name: tokens, mountPath: /secrets, readOnly: true}
      volumes:
        # With workspaces, make this one ReadWriteMany claim, or else a run that moves ends with cannot_resume.
        - {name: data, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
        - name: tokens
          secret: {secretName: tenter-tokens, defaultMode: 288} # 0440
