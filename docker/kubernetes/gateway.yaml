apiVersion: apps/v1
kind: Deployment
metadata:
  name: inspectline-gateway
spec:
  replicas: 2
  selector:
    matchLabels: { app: inspectline-gateway }
  template:
    metadata:
      labels: { app: inspectline-gateway }
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 101
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: nginx
          image: nginx:1.28.0-alpine
          command: [nginx, -e, stderr, -c, /config/nginx.conf, -g, "daemon off;"]
          ports:
            - { name: http, containerPort: 8080 }
          resources:
            requests: { cpu: 250m, memory: 64Mi }
            limits: { memory: 256Mi }
          readinessProbe:
            tcpSocket: { port: http }
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: config, mountPath: /config }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - name: config
          configMap: { name: inspectline-gateway }
        - { name: tmp, emptyDir: {} }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: inspectline-gateway
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app: inspectline-gateway }
---
apiVersion: v1
kind: Service
metadata:
  name: inspectline
spec:
  type: LoadBalancer
  selector: { app: inspectline-gateway }
  ports: [{ name: http, port: 8000, targetPort: http }]
