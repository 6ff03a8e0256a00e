apiVersion: apps/v1
kind: Deployment
metadata:
  name: git-agent
  namespace: «namespace»
spec:
  replicas: «pods»
  selector:
    matchLabels: {app.kubernetes.io/name: git-agent}
  template:
    «pod»
