# `git agent deploy kubernetes` wrote this file.
apiVersion: v1
kind: Namespace
metadata:
  name: «namespace»
  labels:
    pod-security.kubernetes.io/enforce: restricted
    pod-security.kubernetes.io/warn: restricted
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: git-agent
  namespace: «namespace»
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: git-agent}
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels: {git-agent/may-scrape: "true"}
      ports: [{port: «port»}]
  egress:
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
    # A project's setup has the network, so the cluster and the cloud's metadata are left out.
    - to:
        - ipBlock:
            cidr: 0.0.0.0/0
            except: [10.0.0.0/8, 100.64.0.0/10, 169.254.0.0/16, 172.16.0.0/12, 192.168.0.0/16]
        - ipBlock: {cidr: "2000::/3"}
      ports: «ports»
    «ranges»
