apiVersion: apps/v1
kind: Deployment
metadata:
  name: unseen
spec:
  replicas: 3
  # Clients look the service up again at most every 30 seconds, and must find each new pod
  # before the last old one goes.
  minReadySeconds: 35
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: {app: unseen}
  template:
    metadata:
      labels: {app: unseen}
    spec:
      # The shutdown delay, then up to --timeout for open calls.
      terminationGracePeriodSeconds: 30
      # Kubernetes would otherwise set UNSEEN_* variables of its own, after the service's name.
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: unseen
          image: unseen
          args:
            - serve
            # IPv6 and IPv4, or IPv4 alone where there is no IPv6.
            - --listen=[::]:50051
            - --metrics-listen=[::]:9090
            - --config=/etc/unseen/config/unseen.toml
            - --token-file=/etc/unseen/tokens/callers
            - --read-token-file=/etc/unseen/tokens/readers
            - --admin-token-file=/etc/unseen/tokens/admins
            - --cache-size=1GiB
            - --log-format=json
            - --shutdown-delay=10s
          env:
            - name: UNSEEN_STORE
              valueFrom:
                secretKeyRef: {name: unseen-store, key: url}
          ports:
            - {name: grpc, containerPort: 50051}
            - {name: metrics, containerPort: 9090}
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 10
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 2
          resources:
            requests: {cpu: "2", memory: 2Gi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          # Whole folders, since a subPath is never updated.
          volumeMounts:
            - {name: config, mountPath: /etc/unseen/config}
            - {name: tokens, mountPath: /etc/unseen/tokens}
      volumes:
        - name: config
          configMap: {name: unseen-config}
        - name: tokens
          secret:
            secretName: unseen-tokens
            items:
              - {key: callers, path: callers}
              - {key: readers, path: readers}
              - {key: admins, path: admins}
