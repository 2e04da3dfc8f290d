apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: unseen
spec:
  # A second one would have other data.
  replicas: 1
  serviceName: unseen
  selector:
    matchLabels: {app: unseen}
  template:
    metadata:
      labels: {app: unseen}
    spec:
      # Up to --timeout for open calls, then the last sync.
      terminationGracePeriodSeconds: 60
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
            - --data-dir=/var/lib/unseen/data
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
            - {name: data, mountPath: /var/lib/unseen}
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
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 50Gi}
