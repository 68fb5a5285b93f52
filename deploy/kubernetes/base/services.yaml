# For clients. Any replica serves any call.
apiVersion: v1
kind: Service
metadata:
  name: tenter
spec:
  selector: {app.kubernetes.io/name: tenter}
  ports:
    - {name: grpc, port: 50051, appProtocol: grpc}
    # The same port of the pod, for curl, browsers, A2A and MCP. A mesh or a gateway picks one protocol for each port.
    - {name: http, port: 8080, targetPort: 50051, appProtocol: http}
---
# For workers, which attach to every address of this name.
apiVersion: v1
kind: Service
metadata:
  name: tenter-replicas
spec:
  clusterIP: None
  # A replica takes over runs before its first probe, and still needs its workers while it drains.
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: tenter}
  ports:
    - {name: grpc, port: 50051, appProtocol: grpc}
