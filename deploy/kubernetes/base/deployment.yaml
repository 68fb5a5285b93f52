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
            # For TENTER_LLM_URL, model keys and OTEL_*.
            - secretRef: {name: tenter-environment, optional: true}
          ports:
            - {name: grpc, containerPort: 50051}
          # `liveness` stays up while the database is away, since a restart would not help.
          startupProbe:
            grpc: {port: 50051, service: liveness}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            grpc: {port: 50051, service: liveness}
            timeoutSeconds: 5
          readinessProbe:
            grpc: {port: 50051, service: readiness}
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
