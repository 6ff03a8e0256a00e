apiVersion: batch/v1
kind: CronJob
metadata:
  name: git-agent
  namespace: «namespace»
spec:
  schedule: «cron»
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      # A task that fails makes its pod fail, and must neither stop the others nor start it again.
      completionMode: Indexed
      completions: «pods»
      parallelism: «pods»
      backoffLimitPerIndex: 0
      activeDeadlineSeconds: 3600
      template:
        «pod»
