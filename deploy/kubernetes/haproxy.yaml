apiVersion: v1
kind: Service
metadata:
  name: raymill
spec:
  selector: {app: raymill-haproxy}
  ports:
    - {name: http, port: 8080}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: haproxy
spec:
  replicas: 2
  selector:
    matchLabels: {app: raymill-haproxy}
  template:
    metadata:
      labels: {app: raymill-haproxy}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app: raymill-haproxy}
      containers:
        - name: haproxy
          image: haproxy:2.8
          env:
            - {name: RAYMILL_FRONT, value: ":8080"}
            # Whole names, since HAProxy's resolver has no search path.
            - {name: RAYMILL_NODE_1, value: "node-0.nodes.raymill.svc.cluster.local:8080"}
            - {name: RAYMILL_NODE_2, value: "node-1.nodes.raymill.svc.cluster.local:8080"}
            - {name: RAYMILL_NODE_3, value: "node-2.nodes.raymill.svc.cluster.local:8080"}
          ports:
            - {name: http, containerPort: 8080}
          readinessProbe:
            tcpSocket: {port: http}
          resources:
            requests: {cpu: "1", memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: configuration, mountPath: /usr/local/etc/haproxy}
      volumes:
        - name: configuration
          configMap: {name: haproxy}
