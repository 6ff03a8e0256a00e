metadata:
  labels: {app.kubernetes.io/name: git-agent}
  annotations: {prometheus.io/scrape: "true", prometheus.io/port: "«port»"}
spec:
  restartPolicy: «restart»
  # On SIGTERM, a worker pushes its work so far and releases its leases.
  terminationGracePeriodSeconds: 120
  automountServiceAccountToken: false
  enableServiceLinks: false
  securityContext:
    runAsNonRoot: true
    runAsUser: 10001
    runAsGroup: 10001
    fsGroup: 10001
    seccompProfile: {type: RuntimeDefault}
  containers:
    - name: git-agent
      image: «image»
      args: [«arguments»]
      envFrom:
        - secretRef: {name: git-agent}
      env:
        - name: GIT_AGENT_SETTINGS
          value: «settings»
      ports:
        - {name: metrics, containerPort: «port»}
      livenessProbe:
        httpGet: {path: /health, port: metrics}
        periodSeconds: 30
        timeoutSeconds: 10
        failureThreshold: 6
      readinessProbe:
        httpGet: {path: /ready, port: metrics}
        timeoutSeconds: 10
      resources:
        requests: {cpu: "1", memory: 1Gi, ephemeral-storage: 5Gi}
        limits: {cpu: "2", memory: 4Gi}
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL]}
      volumeMounts:
        - {name: home, mountPath: /home/agent}
        - {name: tmp, mountPath: /tmp}
  volumes:
    - {name: home, emptyDir: {}}
    - {name: tmp, emptyDir: {}}
