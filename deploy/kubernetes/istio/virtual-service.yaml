apiVersion: networking.istio.io/v1
kind: VirtualService
metadata:
  name: tenter
spec:
  hosts: [tenter]
  http:
    # No `timeout` and no `perTryTimeout`: both are off by default, and a stream lasts as long as its run.
    - match: [{port: 50051}]
      route:
        - destination: {host: tenter, port: {number: 50051}}
      # Only calls that never reached a replica. The default also repeats on `unavailable` and `cancelled`, which can
      # make two runs of a Spawn that has no request_id.
      retries:
        attempts: 2
        retryOn: connect-failure,refused-stream
    - match: [{port: 8080}]
      route:
        - destination: {host: tenter, port: {number: 8080}}
      retries:
        attempts: 2
        retryOn: connect-failure,refused-stream
