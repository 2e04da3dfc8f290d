apiVersion: v1
kind: Service
metadata:
  name: unseen
spec:
  # Headless, so that a gRPC client sees each pod and balances by itself.
  clusterIP: None
  ipFamilyPolicy: PreferDualStack
  selector: {app: unseen}
  ports:
    - {name: grpc, port: 50051}
    - {name: metrics, port: 9090}
