# A namespace for sandbatch's pods and nothing else: the worker can attach to, and delete, any pod in it.
apiVersion: v1
kind: Namespace
metadata:
  name: sandbatch
  labels:
    pod-security.kubernetes.io/enforce: restricted
    pod-security.kubernetes.io/enforce-version: latest
