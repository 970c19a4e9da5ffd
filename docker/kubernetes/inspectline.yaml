apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: inspectline
spec:
  replicas: 2 # each needs a Service below, and a line in nginx.conf
  serviceName: inspectline-replicas
  podManagementPolicy: Parallel
  selector:
    matchLabels: { app: inspectline }
  template:
    metadata:
      labels: { app: inspectline }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false # they would set INSPECTLINE_PORT
      terminationGracePeriodSeconds: 70
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile: { type: RuntimeDefault }
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app: inspectline }
      tolerations:
        - { key: nvidia.com/gpu, operator: Exists, effect: NoSchedule }
      containers:
        - name: inspectline
          image: inspectline
          env:
            - { name: INSPECTLINE_DEVICE, value: cuda }
          envFrom:
            - secretRef: { name: inspectline } # tokens, database and bucket
          ports:
            - { name: http, containerPort: 8000 }
          resources:
            requests: { cpu: "2", memory: 2Gi, nvidia.com/gpu: 1 }
            limits: { memory: 8Gi, nvidia.com/gpu: 1 }
          startupProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 2
            failureThreshold: 90
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 3
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 2
            failureThreshold: 2
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: recipes, mountPath: /recipes, readOnly: true }
            - { name: data, mountPath: /data }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - name: recipes
          persistentVolumeClaim: { claimName: inspectline-recipes }
        - { name: data, emptyDir: {} }
        - { name: tmp, emptyDir: {} }
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: inspectline-recipes
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests: { storage: 5Gi }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: inspectline
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app: inspectline }
---
apiVersion: v1
kind: Service
metadata:
  name: inspectline-replicas
spec:
  clusterIP: None
  selector: { app: inspectline }
  ports: [{ name: http, port: 8000 }]
---
# One address for each replica, which outlasts its pod, so that a station's place is stable.
apiVersion: v1
kind: Service
metadata:
  name: inspectline-0
spec:
  selector: { statefulset.kubernetes.io/pod-name: inspectline-0 }
  ports: [{ name: http, port: 8000 }]
---
apiVersion: v1
kind: Service
metadata:
  name: inspectline-1
spec:
  selector: { statefulset.kubernetes.io/pod-name: inspectline-1 }
  ports: [{ name: http, port: 8000 }]
