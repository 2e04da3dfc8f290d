apiVersion: v1
kind: Service
metadata:
  name: unseen
spec:
  # Not headless: a pod that restarts has a new address, which clients would find only after 30 seconds.
  type: ClusterIP
  ipFamilyPolicy: PreferDualStack
  selector: {app: unseen}
  ports:
    - {name: grpc, port: 50051}
    - {name: metrics, port: 9090}
